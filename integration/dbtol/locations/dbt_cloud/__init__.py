"""dbt Cloud as a location. Each step that ran dbt is a run folder: `<environment id>/<run id>/<step>`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from dbtol.dbt.artifacts.files import MANIFEST
from dbtol.dbt.artifacts.manifest import read_manifest
from dbtol.errors import ArtifactError, DbtOlError
from dbtol.locations.base import DBT_CLOUD_EXAMPLE, STATE_COMMAND, CloudEnvironment, LocationError
from dbtol.locations.dbt_cloud import discovery
from dbtol.locations.dbt_cloud.account import DeploymentEnvironment, list_environments, location_of
from dbtol.locations.dbt_cloud.api import Api
from dbtol.locations.dbt_cloud.runs import SUCCESS, CloudRun, recent_runs, steps_of
from dbtol.locations.dbt_cloud.steps import job_of, read_step, without_artifacts
from dbtol.locations.download import scratch_folder
from dbtol.model import Project, Run
from dbtol.model.project import EMPTY
from dbtol.secrets.replay import masked_run, secrets_from_env
from dbtol.settings import Settings

# Stands for a run in which no step left artifacts worth reading.
_NO_STEP = "0"


class DbtCloud:
    def __init__(self, address: str, options: Mapping[str, str], settings: Settings) -> None:
        self._settings = settings
        if not (found := re.fullmatch(r"(?i)dbt-cloud://([0-9]+)/?", address)):
            raise DbtOlError(f"a dbt Cloud address holds the account's id alone, as in {DBT_CLOUD_EXAMPLE}")
        self.address = f"dbt-cloud://{found[1]}"
        self._api = Api(found[1], options)
        self._project_ids = _ids(options, "project_id")
        self._environment_ids = _ids(options, "environment_ids")
        if len(self._project_ids) > 1:
            raise DbtOlError("the project id must be one number")
        self._runs: dict[int, dict[int, CloudRun]] = {}
        self._project_names: dict[int, str] = {}
        self._steps = cache(partial(steps_of, self._api))
        self._fault_of = cache(self._discovery_fault)
        self._location = cache(partial(location_of, self._api, upstream_names=settings.upstream_names))

    def environments(self) -> list[CloudEnvironment]:
        with self._api.briefly():
            return [
                CloudEnvironment(e.project_id, e.project_name, e.id, e.name, e.type, e.preselected) for e in self._all
            ]

    def check(self) -> list[str]:
        with self._api.briefly():
            if not self._chosen:
                return [f"no dbt Cloud environment is chosen, so there is nothing to sync. {self._choices()}"]
            warnings = []
            for each in self._chosen.values():
                self._api.get("v2/runs/", list[CloudRun], environment_id=each.id, limit=1)
                if not self._location(each) and not self._settings.dataset_namespace:
                    warnings.append(
                        f"the connection of {each.name} cannot be read, so its tables have no namespace. "
                        f"Let the token read connections, or set {Settings.dataset_namespace.name}."
                    )
                warnings.append(self._fault_of(each))
            return [warning for warning in dict.fromkeys(warnings) if warning]

    def folders(self, known: Mapping[str, str] = EMPTY) -> Mapping[str, str]:
        return {name: mark for each in self._chosen.values() for name, mark in self._folders_of(each, known).items()}

    def read(self, name: str) -> Run:
        environment_id, run_id, step = [*name.split("/"), ""][:3]
        environment = self._chosen[int(environment_id)]
        with scratch_folder(f"{self.address}/{name}", self._settings) as folder:
            if run_id == STATE_COMMAND:
                run = self._read_state(environment, folder)
            else:
                run = self._read_step(environment, self._runs[environment.id][int(run_id)], step, folder)
        location = self._location(environment)
        invocation = replace(run.invocation, runtime="cloud", target_name=environment.name, location=location)
        return masked_run(replace(run, invocation=invocation), secrets_from_env(run, self._settings.env))

    @cached_property
    def _all(self) -> list[DeploymentEnvironment]:
        return list_environments(self._api, next(iter(self._project_ids), None))

    @cached_property
    def _chosen(self) -> dict[int, DeploymentEnvironment]:
        chosen = {each.id: each for each in self._all if each.id in self._environment_ids}
        if unknown := [each for each in self._environment_ids if each not in chosen]:
            raise LocationError(f"there is no deployment environment {unknown[0]}", hint=self._choices())
        if len({each.project_id for each in chosen.values()}) > 1:
            raise LocationError("the environments belong to several dbt Cloud projects", hint="Add each by itself.")
        return chosen

    def _choices(self) -> str:
        listed = "; ".join(map(str, self._all))
        return f"The environments are: {listed}." if listed else "This token sees no deployment environment."

    def _discovery_fault(self, environment: DeploymentEnvironment) -> str:
        try:
            discovery.probe(self._api, environment.id)
        except LocationError as error:
            return f"the Discovery API failed, so nodes that only older runs built will have no result: {error}"
        return ""

    def _folders_of(self, environment: DeploymentEnvironment, known: Mapping[str, str]) -> dict[str, str]:
        """A fingerprint lists its run's steps, so that a known run costs no request."""
        marks: dict[int, str] = defaultdict(str)
        for name, mark in known.items():
            if found := re.fullmatch(rf"{environment.id}/(\d+)/\d+", name):
                marks[int(found[1])] = mark
        runs, joined = recent_runs(self._api, environment.id, set(marks), self._settings.cloud_runs)
        self._runs[environment.id] = {run.id: run for run in runs}
        folders: dict[str, str] = {}
        for run in runs:
            if run.artifacts_saved or run.status != SUCCESS:
                kept = "kept" if run.artifacts_saved else "unkept"
                mark = marks[run.id] if marks[run.id].startswith(kept) else f"{kept} {self._step_list(run)}"
                folders |= {f"{environment.id}/{run.id}/{step}": mark for step in mark.split()[1:]}
        # Discovery is asked once, and again only after a gap: otherwise the runs tell all.
        if (state := f"{environment.id}/{STATE_COMMAND}") in known and joined:
            folders[state] = known[state]
        elif any(run.artifacts_saved for run in runs if run.status == SUCCESS) and not self._fault_of(environment):
            folders[state] = str(runs[-1].id)
        return folders

    def _step_list(self, run: CloudRun) -> str:
        steps = self._steps(run.id).values()
        if steps and run.may_yet_save_artifacts:
            return ""
        return " ".join(str(step.index) for step in steps if run.artifacts_saved or step.status != SUCCESS) or _NO_STEP

    def _read_step(self, environment: DeploymentEnvironment, cloud_run: CloudRun, step: str, folder: Path) -> Run:
        project_name = partial(self._project_name, environment)
        if step == _NO_STEP:
            run = without_artifacts(cloud_run, None, project_name())
        else:
            run = read_step(self._api, cloud_run, self._steps(cloud_run.id)[int(step)], folder, project_name)
        self._project_names[environment.id] = run.invocation.project_name
        job = job_of(cloud_run, run.invocation)
        return replace(run, invocation=replace(run.invocation, job=job, commit=cloud_run.git_sha))

    def _read_state(self, environment: DeploymentEnvironment, folder: Path) -> Run:
        runs = self._runs[environment.id]
        if (project := self._newest_manifest(environment, folder)) is None:
            raise ArtifactError(
                f"no recent run of {environment.name} has a {MANIFEST} to match the Discovery API's results with"
            )

        def is_read(run_id: int | None) -> bool:
            """A later run is the next sync's."""
            return run_id is not None and (bool(runs[run_id].artifacts_saved) if run_id in runs else run_id > max(runs))

        try:
            return discovery.current_state(self._api, environment.id, project, is_read)
        except LocationError as error:  # It must not keep the other environments' runs out.
            raise ArtifactError(str(error)) from error

    def _newest_manifest(self, environment: DeploymentEnvironment, folder: Path) -> Project | None:
        for run in reversed(self._runs[environment.id].values()):
            for step in reversed(self._steps(run.id).values()) if run.artifacts_saved else ():
                if step.status == SUCCESS and self._api.download(run.id, step.index, folder / MANIFEST):
                    with suppress(ArtifactError):  # The step's own folder reports it.
                        return read_manifest(folder / MANIFEST, detail=True)
        return None

    def _project_name(self, environment: DeploymentEnvironment) -> str:
        """For a run without artifacts. dbt Cloud's name for a project need not be dbt's."""
        if environment.id not in self._project_names:
            with scratch_folder(self.address, self._settings) as folder:
                project = self._newest_manifest(environment, folder)
            self._project_names[environment.id] = project.name if project else environment.project_name
        return self._project_names[environment.id]


def _ids(options: Mapping[str, str], name: str) -> list[int]:
    words = re.findall(r"[^\s,;]+", options.get(name, ""))
    if not all(word.isdecimal() for word in words):
        raise DbtOlError(f"the {name.replace('_', ' ')} must be the numbers in dbt Cloud's URLs, not {options[name]!r}")
    return [int(word) for word in words]
