"""Which of the catalog's projects a question is about, when it names none."""

from contextlib import suppress

from dbtol.catalog.projects.environments import CatalogProject, find_project, list_projects
from dbtol.catalog.store.database import Database
from dbtol.errors import ProjectError


def chosen_project(database: Database, name: str | None) -> CatalogProject:
    """Among several, that of the working directory."""
    if name is None and len(projects := list_projects(database)) > 1:
        from dbtol.dbt.options import Options
        from dbtol.dbt.project.project_file import read_project_file
        from dbtol.dbt.version_options import local_options

        with suppress(ProjectError):
            here = read_project_file(local_options(Options(settings=database.settings))).name
            names = [each.name for each in projects if any(one.dbt_project == here for one in each.environments)]
            if here in names:
                name = here
            elif len(names) == 1:
                name = names[0]
    return find_project(database, name)
