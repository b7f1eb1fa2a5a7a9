"""The way to an environment's warehouse: the dbt project at hand, on that environment's target."""

from collections.abc import Mapping

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.dbt.options import Options
from dbtol.dbt.project.project_file import read_project_file
from dbtol.dbt.queries import Connection
from dbtol.dbt.version_options import local_options
from dbtol.errors import DbtOlError


def connection_to(view: EnvironmentView, flags: Mapping[str, str]) -> Connection:
    environment = view.environment
    options = Options(settings=view.database.settings).with_flags({"--target": environment.target, **flags})
    project = read_project_file(local_options(options))
    if environment.dbt_project not in (None, project.name):
        raise DbtOlError(
            f"{project.directory} holds the dbt project {project.name}, not {environment.dbt_project}",
            hint="Run this in that project, or give --project-dir.",
        )
    return Connection.of(options)
