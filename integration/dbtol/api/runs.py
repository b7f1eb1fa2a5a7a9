"""Running dbt, and sending a finished run."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from attrs import evolve

from dbtol.api.subprocess_call import call_in_subprocess
from dbtol.dbt.command_line import CommandLine
from dbtol.delivery.results import SendResult
from dbtol.errors import DbtOlError
from dbtol.measuring.after_build import run_and_measure
from dbtol.settings import Settings
from dbtol.wrapper.run_result import RunResult

Arguments = str | Sequence[str | int | os.PathLike[str]]


def run(
    args: Arguments,
    *,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str | None] | None = None,
    capture_output: bool = False,
) -> RunResult:
    """Runs dbt as `dbt-ol ARGS` does. When dbt fails, the result says so and nothing is raised.

    `env` holds variables on top of the process's own, and a value of None unsets one.
    """
    done = call_in_subprocess(
        partial(run_and_measure, CommandLine(words_of(args))), cwd, env, capture_output=capture_output
    )
    result: RunResult = done.result or RunResult(exit_code=done.exit_code)
    return evolve(result, exit_code=done.exit_code, stdout=done.stdout, stderr=done.stderr)


def send_events(
    args: Arguments = (),
    *,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str | None] | None = None,
    location: str | os.PathLike[str] | None = None,
    location_options: Mapping[str, str] | None = None,
    again: bool = False,
) -> SendResult:
    """Sends the project's last run or, with `location`, each of its runs that the backend does not have yet.

    `args` are dbt's flags, such as `--target prod`. `location_options` are named as their flags are: `access_key_id`.
    """
    address = None if location is None else os.fspath(location)
    work = partial(_send, CommandLine(words_of(args)), address, dict(location_options or {}), again)
    done = call_in_subprocess(work, cwd, env, capture_output=False)
    if done.result is None:
        raise DbtOlError(f"sending ended with exit code {done.exit_code}", hint="Its stderr has the reason.")
    result: SendResult = done.result
    return result


def _send(
    line: CommandLine,
    address: str | None,
    access: Mapping[str, str],
    again: bool,
    settings: Settings,
    hand_over: Callable[[SendResult], None],
) -> int:
    from dbtol.dbt.options import Options
    from dbtol.delivery.replay.send_events import send_last_run, send_location

    options = Options(settings=settings, line=line)
    hand_over(send_last_run(options) if address is None else send_location(address, access, options, again=again))
    return 0


def words_of(args: Arguments) -> list[str]:
    if not isinstance(args, str):
        return [str(each) if isinstance(each, int) else os.fspath(each) for each in args]
    try:
        return shlex.split(args)
    except ValueError as error:
        raise DbtOlError(f"the arguments cannot be split: {str(error).lower()}", hint="Pass them as a list.") from None
