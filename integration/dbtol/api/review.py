"""Building a change beside production, and comparing their data."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from dbtol.api.diff import old_release
from dbtol.api.subprocess_call import call_in_subprocess
from dbtol.errors import DbtOlError
from dbtol.governance.formats.report import Report
from dbtol.governance.reports import AnyPath, Env
from dbtol.settings import Settings


def review(
    state: AnyPath,
    *,
    target: str | None = None,
    base: str | None = None,
    project_dir: AnyPath | None = None,
    profiles_dir: AnyPath | None = None,
    profile: str | None = None,
    vars: str | None = None,
    threads: int | None = None,
    rules: AnyPath | None = None,
    full_refresh: str = "",
    cwd: AnyPath | None = None,
    env: Env = None,
) -> Report:
    """Builds what a change may alter in `target`, and compares its data with production's, which `state` describes."""
    flags = {"target": target, "project_dir": project_dir, "profiles_dir": profiles_dir, "profile": profile}
    request = {"base": base, "rules": rules and Path(rules), "full_refresh": full_refresh}
    work = partial(_review, state, flags | {"vars": vars, "threads": threads}, request)
    done = call_in_subprocess(work, cwd and os.fspath(cwd), env, capture_output=False)
    if done.result is None:
        raise DbtOlError(f"the review ended with exit code {done.exit_code}", hint="Its stderr has the reason.")
    report: Report = done.result
    return report


def _review(
    state: AnyPath, flags: Mapping[str, Any], request: Any, settings: Settings, hand_over: Callable[[Report], None]
) -> int:
    from dbtol.governance.review import run

    hand_over(run.review(run.connect(settings, flags), run.Request(old_release(state, None), **request)))
    return 0
