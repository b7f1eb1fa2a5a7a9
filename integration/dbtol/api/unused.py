"""The unused tables and columns of a project, with what the catalog knows of their cost and their readers."""

import os
from importlib.util import find_spec

from dbtol.errors import DbtOlError
from dbtol.governance import reports
from dbtol.governance.formats.report import Report
from dbtol.governance.reports import AnyPath, Env
from dbtol.governance.unused.report import BuildCost, CatalogEvidence
from dbtol.runfolders.archive import archive_folder
from dbtol.settings import Settings


def unused(
    project_dir: AnyPath | None = None,
    *,
    manifest: AnyPath | None = None,
    rules: AnyPath | None = None,
    target_path: str | None = None,
    environment: str | None = None,
    env: Env = None,
) -> Report:
    """What reaches no exposure, metric or public model. `environment` is the catalog's; by default, production."""

    def evidence(dbt_project: str) -> CatalogEvidence | None:
        settings = Settings(env)
        found = _evidence(settings, dbt_project, environment) if _may_have_runs(settings) else None
        if environment and found is None:
            raise DbtOlError(f"the catalog has no runs of {dbt_project} in an environment {environment!r}")
        return found

    return reports.unused(project_dir, evidence, manifest=manifest, rules=rules, target_path=target_path, env=env)


def _may_have_runs(settings: Settings) -> bool:
    """In CI there are often none, and to create an empty catalog takes longer than a small project's report."""
    places = filter(None, (settings.catalog_file, archive_folder(settings)))
    return bool(find_spec("sqlalchemy") and (settings.catalog_url or any(map(os.path.exists, places))))


def _evidence(settings: Settings, dbt_project: str, name: str | None) -> CatalogEvidence | None:
    from dbtol.catalog.environment_view import Catalog
    from dbtol.catalog.projects.environments import list_projects
    from dbtol.catalog.queries import cost, graphs
    from dbtol.catalog.sync.run_folders import bring_up_to_date

    catalog = Catalog(settings)
    try:
        bring_up_to_date(catalog.database)
        offered = [
            each
            for project in list_projects(catalog.database)
            for each in project.environments
            if each.dbt_project == dbt_project and (each.name == name if name else each == project.main_environment)
        ]
        if not offered:
            return None
        view = catalog.view_of(offered[0])
        spent = cost.cost(view)
        readers = {each.unique_id for each in cost.readers(view)}
        readers |= {each.model for each in graphs.references(catalog.database)}
    finally:
        catalog.database.close()
    currency = f", in {spent.currency}" if spent.price is not None else ""
    return CatalogEvidence(
        basis=f"Costs are those of {view.environment.name} since {spent.since}{currency}.",
        costs={
            row.unique_id: BuildCost(row.builds, row.query_seconds, row.cost) for row in spent.rows if row.unique_id
        },
        read_from_outside=readers,
    )
