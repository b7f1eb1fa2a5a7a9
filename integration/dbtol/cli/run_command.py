"""Runs one of our own commands, and words its errors."""

import gc
import importlib

import click

from dbtol.errors import DbtOlError
from dbtol.messages import log
from dbtol.settings import Settings

BAD_INPUT = 2
GC_THRESHOLDS = (50_000, 20, 100)
_INTERRUPTED = 130


def run_command(name: str, module: str, words: list[str], settings: Settings) -> int:
    """Each module has a click command named `command`, which finds the settings in its context."""
    # Imports and projects make millions of objects and no garbage, and the default has them scanned again and again.
    gc.set_threshold(0)
    try:
        command: click.Command = importlib.import_module(module).command
        gc.freeze()
        gc.set_threshold(*GC_THRESHOLDS)
        return int(
            command.main(
                words, f"dbt-ol {name}", obj=settings, standalone_mode=False, help_option_names=["-h", "--help"]
            )
            or 0
        )
    except (DbtOlError, OSError) as error:
        log.error("%s", error)
        return BAD_INPUT
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return _INTERRUPTED
