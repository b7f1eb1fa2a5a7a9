"""All that is settled before dbt starts."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from dbtol.dbt.command_line import CommandLine, is_true
from dbtol.dbt.installed_version import Installation
from dbtol.dbt.options import Options
from dbtol.dbt.project.dotenv_file import dotenv_path
from dbtol.dbt.project.profile import Profile, read_profile, targets_of
from dbtol.dbt.project.project_file import ProjectFile, read_project_file
from dbtol.dbt.row_limits import row_limit_of
from dbtol.dbt.version_options import options_for
from dbtol.errors import DbtOlError
from dbtol.messages import hide
from dbtol.model import Invocation
from dbtol.model.run import RowLimit, RunArguments
from dbtol.model.run_ids import run_id
from dbtol.settings import Settings

_MACRO_NAME = re.compile(r"[\w.]+")


@frozen
class RunPlan:
    dbt: Installation
    options: Options
    project: ProjectFile
    profile: Profile
    # dbt's word for the command in its artifacts. For a retry, that of the run which it repeats.
    command: str
    selection: tuple[str, ...]
    retry_of: str | None
    row_limit: RowLimit | None
    full_refresh: bool
    store_failures: bool
    state_dir: Path | None

    @property
    def line(self) -> CommandLine:
        return self.options.line

    @property
    def settings(self) -> Settings:
        return self.options.settings

    @property
    def flags(self) -> Mapping[str, Any]:
        """dbt Core v2 ignores those that matter to us."""
        return {} if self.dbt.is_v2 else {**self.profile.flags, **self.project.flags}

    def invocation(self, started_at: datetime) -> Invocation:
        """Its run id is random until dbt gives its own."""
        name, default = self.profile.secrets.name, None
        if self.profile.location is None:
            _, default = targets_of(self.profile.path, self.profile.name, self.options)
        return Invocation(
            run_id=run_id(started_at, os.urandom(16).hex()),
            command=self.command,
            started_at=started_at,
            project_name=self.project.name,
            dbt_version=self.dbt.version,
            project_version=self.project.version,
            profile_name=self.profile.name,
            target_name=name(self.profile.target_name),
            target_exists=self.profile.location is not None,
            default_target=default and name(default),
            location=self.profile.location,
            selection=tuple(map(name, self.selection)),
            exclusion=tuple(map(name, exclusion_of(self.line))),
            other_filters=tuple(map(name, other_filters_of(self.line))),
            retry_of=self.retry_of,
            row_limit=self.row_limit,
            full_refresh=self.full_refresh,
            store_failures=self.store_failures,
            state_path=str(self.state_dir) if self.state_dir else None,
            write_json=self.write_json,
            pointers_by_default=self.pointers_by_default,
        )

    @property
    def pointers_by_default(self) -> bool | None:
        """v2's alphas lack this variable. Later ones ignore a word that they do not know."""
        if not self.dbt.is_v2 or self.dbt.is_v2_alpha:
            return None
        word = self.options.env.get("DBT_LATEST_VERSION_POINTER_ENABLED_BY_DEFAULT", "").lower()
        return is_true(word) if is_true(word) or word in ("0", "false", "no", "off") else None

    def on_target(self, name: str) -> "RunPlan":
        return evolve(self, profile=read_profile(self.options.with_flags({"--target": name}), self.project))

    @property
    def write_json(self) -> bool:
        given = self.options.switch("--write-json")
        return bool(self.flags.get("write_json", True)) if given is None else given


def make_plan(dbt: Installation, line: CommandLine, settings: Settings) -> RunPlan:
    if dbt.is_cloud_cli:
        raise DbtOlError("this `dbt` is the dbt Cloud CLI, whose runs happen elsewhere")
    if (dotenv := dotenv_path(dbt, settings.env, Path.cwd())) and dotenv.is_fifo():
        raise DbtOlError(
            f"{dotenv} is a pipe, and reading it could leave nothing for dbt",
            hint="Export its variables, and set PYTHON_DOTENV_DISABLED=1.",
        )
    options = given = options_for(dbt, Options(settings=settings, line=line))
    project = read_project_file(options)
    state = options.text("--defer-state") or options.text("--state")
    earlier = _run_to_retry(options, project) if line.command == "retry" else RunArguments()
    command = earlier.command or line.task
    # dbt Core v1 restores the earlier run's options, and v2 does not.
    restored = RunArguments() if dbt.is_v2 else earlier
    if restored.command:
        options = options.with_flags({"--target": restored.target, "--profile": restored.profile})
        project = read_project_file(options, restored.variables)
        state = options.text("--defer-state") or restored.state
    profile = read_profile(options, project)
    hide(profile.secrets.name)  # Our messages are made of names and paths, which a password like `dbt` must not spoil.
    return RunPlan(
        dbt=dbt,
        options=given,
        project=project,
        profile=profile,
        command=command,
        selection=tuple(selection_of(line) or restored.selection),
        retry_of=earlier.invocation_id,
        row_limit=row_limit_of(dbt, options) or restored.row_limit,
        full_refresh=bool(options.switch("--full-refresh") or restored.full_refresh),
        store_failures=bool(options.switch("--store-failures") or restored.store_failures),
        state_dir=project.directory / state if state else None,
    )


def selection_of(line: CommandLine) -> list[str]:
    if line.command == "run-operation":  # Its macro. The arguments may be secret.
        return [line.subcommand] if line.subcommand and _MACRO_NAME.fullmatch(line.subcommand) else []
    return " ".join(line.values("--select")).split() or line.values("--selector")


def exclusion_of(line: CommandLine) -> list[str]:
    return " ".join(line.values("--exclude")).split()


def other_filters_of(line: CommandLine) -> list[str]:
    words = line.only(("--selector", "--resource-type", "--resource-types", "--exclude-resource-type"))
    return ["retry", *words] if line.command == "retry" else words


def _run_to_retry(options: Options, project: ProjectFile) -> RunArguments:
    from dbtol.dbt.artifacts.files import RUN_RESULTS
    from dbtol.dbt.artifacts.run_results import read_arguments

    state = options.text("--state")
    with suppress(DbtOlError):  # dbt says that there is nothing to retry.
        return read_arguments((project.directory / state if state else project.target_dir) / RUN_RESULTS)
    return RunArguments()
