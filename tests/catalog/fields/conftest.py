import pytest

from dbtol.catalog.fields import FieldOptions, set_field_options, sync_fields
from dbtol.catalog.projects.environments import find_project
from tests.catalog.made import run, take


@pytest.fixture
def sync(catalog):
    """Takes in a later run of these nodes, if any, and syncs the fields. Gives the warnings."""
    days = iter(range(500, 0, -1))

    def sync(*nodes, keys=(), enabled=True, project="p", **invocation):
        if nodes:
            take(catalog, run(nodes, next(days) / 100, **invocation), project=project)
        project_id = find_project(catalog.database, project).id
        set_field_options(catalog.database, project_id, FieldOptions(enabled, keys))
        return sync_fields(catalog.database, project_id)

    return sync
