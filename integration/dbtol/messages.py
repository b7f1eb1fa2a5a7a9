"""Our messages: on stderr, one line each, with secrets masked."""

import logging
import sys
from collections.abc import Callable

log = logging.getLogger("openlineage.dbt")
_masks: list[Callable[[str], str]] = []


def hide(mask: Callable[[str], str]) -> None:
    """Pass every later message through `mask`."""
    _masks.append(mask)


def masked(text: str) -> str:
    for mask in _masks:
        text = mask(text)
    return text


def one_line(reason: object) -> str:
    return " ".join(str(reason).split())


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A scheduler that gives up on a task closes its output, and we still have runs to close.
        try:
            sys.stderr.write(f"dbt-ol: {masked(self.format(record))}\n")
            sys.stderr.flush()
        except (OSError, ValueError, AttributeError):
            return


def show_messages(level: int | None) -> None:
    """Of `level` and a level set on the `dbtol` logger, the more talkative counts."""
    chosen = [each for each in (level, logging.getLogger("dbtol").level) if each]
    log.setLevel(min(chosen, default=log.level or logging.INFO))
    shared = logging.getLogger("openlineage")
    if not any(isinstance(handler, _Stderr) for handler in shared.handlers):
        shared.addHandler(_Stderr())
