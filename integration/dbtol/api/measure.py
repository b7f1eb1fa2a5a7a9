"""Measuring tables in the warehouse."""

import os
from collections.abc import Callable, Mapping
from functools import partial

from dbtol.api.runs import Arguments, words_of
from dbtol.api.subprocess_call import call_in_subprocess
from dbtol.errors import DbtOlError
from dbtol.measuring.result import MeasureResult
from dbtol.settings import Settings


def measure(
    args: Arguments = (), *, cwd: str | os.PathLike[str] | None = None, env: Mapping[str, str | None] | None = None
) -> MeasureResult:
    """Measures as `dbt-ol measure ARGS` does. When a table fails, the result says so and nothing is raised."""
    done = call_in_subprocess(partial(_measure, words_of(args)), cwd, env, capture_output=False)
    if done.result is None:
        raise DbtOlError(f"measuring ended with exit code {done.exit_code}", hint="Its stderr has the reason.")
    result: MeasureResult = done.result
    return result


def _measure(words: list[str], settings: Settings, hand_over: Callable[[MeasureResult], None]) -> int:
    from dbtol.dbt.options import Options
    from dbtol.dbt.queries import Connection
    from dbtol.measuring import run

    hand_over(run.measure(Connection.of(Options(settings=settings, line=run.checked_line(words)))))
    return 0
