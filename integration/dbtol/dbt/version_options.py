"""Options as a given version of dbt resolves them, with its variables' prefixes, `.env` and vars.yml."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from attrs import evolve

from dbtol.dbt.executable import DbtNotFoundError, find_dbt
from dbtol.dbt.installed_version import Installation, inspect
from dbtol.dbt.options import Options
from dbtol.dbt.project.dotenv_file import dbt_environment, dotenv_above
from dbtol.dbt.project.project_file import VARS_FILE, project_directory


def options_for(dbt: Installation, given: Options, folder: Path | None = None) -> Options:
    """`folder` is where dbt starts, by default the working directory."""
    return evolve(
        given,
        prefixes=dbt.variable_prefixes,
        env=dbt_environment(dbt, given.settings.env, (folder or Path.cwd()).absolute()),
        flags_without_variable=dbt.flags_without_variable,
        reads_vars_file=dbt.reads_settings_files,
    )


def local_options(given: Options) -> Options:
    """For commands that do not run dbt. Its version can take seconds to learn, so we ask only if a file needs it."""
    if dotenv_above(Path.cwd()) or (project_directory(given) / VARS_FILE).is_file():
        with suppress(DbtNotFoundError, OSError):
            return options_for(_inspected(find_dbt(given.settings)), given)
        return options_for(Installation("dbt", None), given)
    return given


@cache
def _inspected(path: str) -> Installation:
    return inspect(path)
