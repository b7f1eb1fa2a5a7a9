"""Runs one of our own commands, and words its errors."""

import gc
import importlib

import click

from dbtol.errors import DbtOlError
from dbtol.messages import log
from dbtol.settings import Settings
from dbtol.settings.garbage_collection import collect_garbage_rarely

BAD_INPUT = 2
_INTERRUPTED = 130


def run_command(name: str, module: str, words: list[str], settings: Settings) -> int:
    """Each module has a click command named `command`, which finds the settings in its context."""
    # Imports leave next to no garbage, so their objects are never scanned.
    gc.set_threshold(0)
    try:
        command: click.Command = importlib.import_module(module).command
        gc.freeze()
        collect_garbage_rarely()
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
