"""The diff of two releases, where the old one may be an environment of the catalog."""

from dbtol.errors import DbtOlError
from dbtol.governance import reports
from dbtol.governance.formats.report import Report
from dbtol.governance.reports import AnyPath, Env
from dbtol.model import Project

_CATALOG = "catalog:"


def diff(
    old: AnyPath, new: AnyPath, *, rules: AnyPath | None = None, full_refresh: str = "", env: Env = None
) -> Report:
    """What changed between two releases, and its impact. Each is a manifest, its folder or a project.

    `old` may also be `catalog:`, `catalog:ENVIRONMENT` or `catalog:PROJECT/ENVIRONMENT`. `full_refresh` is a dbt
    selector for the models that the deploy will refresh.
    """
    if str(new).startswith(_CATALOG):
        raise DbtOlError("only the old release may be an environment of the catalog")
    return reports.diff(old_release(old, env), new, rules=rules, full_refresh=full_refresh, env=env)


def old_release(old: AnyPath, env: Env) -> AnyPath | Project:
    if old == "":
        # An unset shell variable. As a path it is this project, which would be compared with itself.
        raise DbtOlError("the old release's path is empty", hint="Give the folder with production's manifest.json.")
    if isinstance(old, str) and old.startswith(_CATALOG):
        return _environment(old.removeprefix(_CATALOG), env)
    return old


def _environment(name: str, env: Env) -> Project:
    try:
        from dbtol.api.catalog import open_catalog
        from dbtol.catalog.queries.applied_project import applied_project
    except ModuleNotFoundError as error:
        raise DbtOlError("the catalog is not installed", hint="Run: pip install '/path/to/clone[catalog]'") from error
    project, _, environment = name.rpartition("/")
    with open_catalog(project or None, environment or None, env=env) as catalog:
        return applied_project(catalog._view)
