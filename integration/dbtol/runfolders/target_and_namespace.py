"""What a run of plain dbt does not record (its target and namespace) comes from the project's files."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from dbtol.dbt.artifacts.files import RUN_RESULTS
from dbtol.dbt.artifacts.run_results import read_arguments
from dbtol.dbt.installed_version import Installation
from dbtol.dbt.options import Options
from dbtol.dbt.project.profile import Profile, read_profile
from dbtol.dbt.project.project_file import read_project_file
from dbtol.dbt.project.source_files import package_texts, source_texts
from dbtol.dbt.version_options import local_options, options_for
from dbtol.errors import DbtOlError, ProjectError
from dbtol.model import Run, SecretUse, WarehouseLocation
from dbtol.secrets.origins import ProjectSecrets
from dbtol.secrets.replay import secrets_from_env
from dbtol.settings import Settings
from dbtol.warehouses import warehouse_for


def identify(
    run: Run, given: Options, folder: Path | None = None, *, started_in: Path | None = None
) -> tuple[Run, Profile]:
    """Flags outrank what the artifacts in `folder` say of the run, which outranks the environment."""
    arguments = run.arguments
    options = options_for(Installation("dbt", run.invocation.dbt_version), given, folder=started_in)
    known = {"--profile": options.flag("--profile") or run.invocation.profile_name}
    ran_here = (
        folder and arguments.project_dir and folder.resolve().is_relative_to(Path(arguments.project_dir).resolve())
    )
    if ran_here and os.path.isfile(f"{arguments.profiles_dir}/profiles.yml"):
        known["--profiles-dir"] = options.text("--profiles-dir") or arguments.profiles_dir
    options = options.with_flags(known)
    project = read_project_file(options, run.arguments.variables)
    profile = read_profile(options, project, run.invocation.target_name)
    if run.project and run.invocation.secret_use != SecretUse(is_complete=True):
        profile.secrets.read_code_of_replay(source_texts(project.directory, options.env, project.effective_variables))
        profile.secrets.read_code_of_replay(package_texts(project.directory, options))
    if run.invocation.job:
        return run, profile
    if profile.location is None:
        raise ProjectError(f"{profile.path}: the profile {profile.name!r} has no target {profile.target_name!r}")
    if run.project and run.project.adapter not in ("", profile.location.adapter):
        raise ProjectError(
            f"dbt ran on {run.project.adapter}, but the target {profile.target_name!r} is {profile.location.adapter}",
            hint="Name the run's target with --target.",
        )
    invocation = replace(
        run.invocation,
        project_name=project.name,
        project_version=project.version,
        profile_name=profile.name,
        target_name=profile.target_name,
        location=profile.location,
        secret_use=SecretUse(variables_in_names=profile.secret_variables_in_names),
    )
    return replace(run, invocation=invocation), profile


def identified(run: Run, project_dir: Path | None, settings: Settings) -> tuple[Run, ProjectSecrets]:
    """With its target, location and the profile's secrets if the project's files give them, and otherwise as it is."""
    if project_dir:
        with suppress(DbtOlError):
            run, profile = identify(run, _options_in(project_dir, settings), started_in=project_dir)
            return run, profile.secrets
    return run, secrets_from_env(run, settings.env)


def secrets_of_artifacts(folder: Path, project_dir: Path | None, settings: Settings) -> ProjectSecrets:
    """As far as the environment, the --vars of the folder's run and the project's files tell them."""
    options, variables = local_options(_options_in(project_dir, settings)), None
    with suppress(DbtOlError):
        variables = read_arguments(folder / RUN_RESULTS).variables
    secrets = ProjectSecrets(options.env, given_vars=variables)
    if project_dir:
        with suppress(DbtOlError):
            project = read_project_file(options, variables)
            secrets.add_vars(project.effective_variables)
            secrets = read_profile(options, project).secrets
        secrets.read_code_of_replay(source_texts(project_dir, options.env))
    return secrets


def _options_in(project_dir: Path | None, settings: Settings) -> Options:
    beside = project_dir if project_dir and (project_dir / "profiles.yml").is_file() else None
    return Options(settings=settings).with_flags({"--project-dir": project_dir, "--profiles-dir": beside})


def with_namespace(run: Run, settings: Settings, pinned: str | None = None) -> Run:
    """The one place that settles the dataset namespace of a finished run. It may stay unknown.

    The setting comes first. Then what the run or its profile says, the catalog's pin, and the adapter's constant.
    """
    adapter = run.project.adapter if run.project else ""
    location = run.invocation.location
    if namespace := settings.dataset_namespace:
        location = (
            replace(location, namespace=namespace, attached={}) if location else WarehouseLocation(adapter, namespace)
        )
    elif location is None and (namespace := pinned or warehouse_for(adapter).constant_namespace):
        location = WarehouseLocation(adapter, namespace)
    return replace(run, invocation=replace(run.invocation, location=location))
