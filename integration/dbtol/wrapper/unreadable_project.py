"""A run whose project or profile we cannot read. It sends no events, but the archive gets a row with the cause."""

import os
import re
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from attrs import frozen
from msgspec.structs import replace

from dbtol.dbt.command_line import CommandLine
from dbtol.dbt.installed_version import inspect
from dbtol.dbt.options import Options
from dbtol.dbt.project.profile import profiles_path, targets_of
from dbtol.dbt.project.project_file import PROJECT_FILE, project_directory
from dbtol.dbt.version_options import options_for
from dbtol.errors import ProjectError
from dbtol.model import Invocation, Outcome
from dbtol.model.run_ids import run_id
from dbtol.secrets import MASK
from dbtol.secrets.origins import ProjectSecrets
from dbtol.settings import Settings
from dbtol.wrapper.process.supervisor import Supervisor
from dbtol.wrapper.run_plan import exclusion_of, other_filters_of, selection_of

# From the first quote that holds more than one character.
_QUOTED = re.compile(r"""(?s)(?<= )['"](?!.['"](?: |$)).*""")


@frozen
class UnreadableRun:
    invocation: Invocation
    options: Options
    cause: str

    def archive(self, code: int, supervisor: Supervisor) -> None:
        from dbtol.wrapper.live.observed_run import aborted
        from dbtol.wrapper.run_output import archive_without_artifacts

        if code == 0:  # dbt read what we could not, and we know nothing of what it built.
            return
        if supervisor.stopped_by or code < 0:
            ended = aborted(self.invocation, supervisor.stopped_by or -code)
        else:
            error = f"dbt exited with code {code}. {self.cause}"
            ended = replace(self.invocation, outcome=Outcome.ERROR, error=error, ended_at=datetime.now(timezone.utc))
        archive_without_artifacts(ended, self.options, lambda: supervisor.must_stop_waiting)


def unreadable_run(dbt_path: str, line: CommandLine, settings: Settings, fault: ProjectError) -> UnreadableRun | None:
    """None unless the project's name can be told."""
    dbt = inspect(dbt_path)
    options = options_for(dbt, Options(settings=settings, line=line))
    project_file = project_directory(options) / PROJECT_FILE
    if (project_name := _plain_value(project_file, "name")) is None:
        return None
    profile_name = options.text("--profile") or _plain_value(project_file, "profile")
    targets, default = targets_of(profiles_path(options), profile_name, options)
    target = options.text("--target") or default
    secrets = ProjectSecrets(options.env)
    mask, now = secrets.name, datetime.now(timezone.utc)
    invocation = Invocation(
        run_id=run_id(now, os.urandom(16).hex()),
        command=line.task,
        started_at=now,
        project_name=project_name,
        dbt_version=dbt.version,
        target_name=target and mask(target),
        target_exists=target in targets,
        default_target=default and mask(default),
        selection=tuple(map(mask, selection_of(line))),
        exclusion=tuple(map(mask, exclusion_of(line))),
        other_filters=tuple(map(mask, other_filters_of(line))),
        is_readable=False,
    )
    return UnreadableRun(invocation, options, secrets.text(_without_quoted_text(fault)))


def _without_quoted_text(fault: BaseException) -> str:
    """YAML and Jinja quote what they stumble on. That may be a password, which a broken profile cannot tell us."""
    first = fault
    while first.__cause__:
        first = first.__cause__
    return str(fault) if isinstance(first, ProjectError) else _QUOTED.sub(MASK, str(fault))


def _plain_value(path: Path, key: str) -> str | None:
    """A top-level name, from a file that may not be YAML."""
    with suppress(OSError):
        text = path.read_text("utf-8", errors="replace")
        if found := re.search(rf"""(?m)^\{{?["']?{key}["']?\s*:\s*["']?([\w-]+)""", text):
            return found[1]
    return None
