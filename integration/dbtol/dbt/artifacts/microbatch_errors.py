"""The message of a microbatch model whose batches failed. dbt's own only counts them."""

from collections.abc import Collection

_NAMED = 5


def with_failed_batches(message: str | None, batches: Collection[str]) -> str | None:
    """Each of `batches` names one, and may go on with its error."""
    if not batches:
        return message
    more = [f"and {len(batches) - _NAMED} more"] if len(batches) > _NAMED else []
    return "\n".join([message or "ERROR", "Failed batches:", *sorted(batches)[:_NAMED], *more])
