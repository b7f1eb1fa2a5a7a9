"""Which resources get a page, and which tests only a row on their table's page."""

from collections.abc import Collection

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.store.documents import DEFINITION
from dbtol.model import Kind
from dbtol.model.graph_walks import reachable
from dbtol.model.project import TABLE_KINDS


def without_uncalled_macros(view: EnvironmentView) -> set[str]:
    """Most macros are dbt's and packages'. Of those, only the ones that the project calls are kept."""
    calls: dict[str, tuple[str, ...]] = {}

    def load(unique_ids: list[str]) -> None:
        # What dbt's own macros call is the inside of dbt.
        callers = [each for each in unique_ids if not each.startswith("macro.dbt.")]
        with view.database.reading() as connection:
            found = DEFINITION.read(connection, (view.ids[each] for each in callers))
        calls.update((view.by_id[node_id].unique_id, each.node.macros) for node_id, each in found.items())

    project = view.environment.dbt_project or view.environment.project
    own = (each for each, node in view.nodes.items() if node.kind is not Kind.MACRO or node.package == project)
    return set(reachable(own, lambda each: view.nodes.keys() & calls.get(each, ()), prefetch=load))


def tests_in_rows(view: EnvironmentView, chosen: Collection[str]) -> dict[str, str]:
    """Each with its table. A row says all that matters of a generic test, until it fails or warns."""
    return {
        unique_id: table
        for unique_id, node in view.nodes.items()
        if node.test and node.test.generic_name and unique_id in chosen
        if (table := node.test.subject or "") in chosen and Kind.of(table) in TABLE_KINDS
        if view.health[unique_id].level in ("healthy", "unknown") and not node.description
    }
