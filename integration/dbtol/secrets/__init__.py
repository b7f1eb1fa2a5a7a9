"""What is private, and masking it. Analysis sees the real text: only what is stored or sent is masked."""

from dbtol.secrets.masking import MASK, VARIABLE_PREFIX, Secrets

__all__ = ["MASK", "VARIABLE_PREFIX", "Secrets"]
