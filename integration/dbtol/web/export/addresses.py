"""Which of the server's addresses an export has, and the file of each."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from urllib.parse import urlencode

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.queries.columns import ColumnDescriber
from dbtol.catalog.queries.resource_lists import ResourceEntry
from dbtol.catalog.store.database import batches
from dbtol.catalog.store.documents import digest
from dbtol.lineage.graph.column_graph import column_key
from dbtol.model.project import TABLE_KINDS
from dbtol.web.export.contents import tests_in_rows

# Each list's parameters that get files of their own. With sorting and the other filters there would be too many.
_LISTS = {"/resources": ("table", "health", "reason", "offset"), "/tests": ("health", "offset"), "/runs": ()}
_SINGLE_PAGES = {"/": "index.html", "/lineage": "lineage.html", "/search": "search.html"}
_DEFAULTS = {("table", "model"), ("offset", 0), ("form", "raw"), ("tab", "general")}
_UNSAFE = re.compile(r"[^a-z0-9_.-]")
_LONGEST_NAME = 100


def safe_name(text: str) -> str:
    """Fit for a URL and for any file system, even one that ignores case. No two texts share one."""
    name = _UNSAFE.sub("_", text.lower())[:_LONGEST_NAME]
    return name if name == text else f"{name}-{digest(text.encode())[:10]}"


@lru_cache(4096)
def column_anchor(name: str) -> str:
    return f"column-{safe_name(column_key(name))}"


def _given(parameters: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in parameters.items() if value and (name, value) not in _DEFAULTS}


class Addresses:
    def __init__(
        self,
        view: EnvironmentView,
        unique_ids: Collection[str],
        run_ids: Collection[str],
        shown_id: Callable[[str], str] = str,
    ) -> None:
        in_rows = tests_in_rows(view, unique_ids)
        listed = (each for each in view.nodes if each in unique_ids and each not in in_rows)
        # The file of each resource that has a page.
        self.pages = {each: f"resources/{safe_name(shown_id(each))}.html" for each in listed}
        # The row of each test that has none.
        self.test_anchors = {each: f"test-{view.ids[each]}" for each in in_rows}
        rows = {each: f"{self.pages[table]}#{self.test_anchors[each]}" for each, table in in_rows.items()}
        self.resources = self.pages | rows
        self._states = view.states
        self._run_ids = run_ids
        # The lists and runs that some page has linked to: each file's path and parameters on the server.
        self.linked: dict[str, tuple[str, dict[str, object]]] = {}
        self._columns: dict[str, set[str]] = {}
        for tables in batches(each for each in self.pages if view.nodes[each].kind in TABLE_KINDS):
            describer = ColumnDescriber(view)
            describer.load(tables)
            for each in tables:
                self._columns[each] = {column_key(column.name) for column in describer.known_columns(each)}

    def file_of(self, path: str, parameters: Mapping[str, object]) -> str | None:
        """From the export's root, perhaps with a query or an anchor. None if only a server has that page."""
        given = _given(parameters)
        section, _, name = path[1:].partition("/")
        if "project" in given:
            return None
        if section == "resources" and name:
            return self.resource(name, given)
        if section == "runs" and name in self._run_ids and given.keys() <= {"show"}:
            return self._link(f"runs/{safe_name(name)}", path, given)
        # A list of the healthy ones would repeat nearly all of the whole list.
        if path in _LISTS and given.keys() <= set(_LISTS[path]) and given.get("health") != "healthy":
            return self._link(section, path, given)
        if path == "/lineage" and (kept := {name: given[name] for name in ("node", "lens") if name in given}):
            return f"lineage.html?{urlencode(kept)}"
        return _SINGLE_PAGES.get(path)

    def column(self, unique_id: str, name: str) -> str | None:
        """Its row, or else its table's page: a source need not declare its columns."""
        file = self.resources.get(unique_id)
        has_row = column_key(name) in self._columns.get(unique_id, ())
        return f"{file}#{column_anchor(name)}" if has_row else file

    def stands_in(self, unique_id: str) -> bool:
        """Whether its page is that of another project's model."""
        return unique_id in self.resources and self._states[unique_id].external

    def of_entry(self, entry: ResourceEntry) -> str | None:
        return None if entry.home and not self.stands_in(entry.unique_id) else self.resources.get(entry.unique_id)

    def resource(self, unique_id: str, parameters: Mapping[str, object]) -> str | None:
        file, given = self.resources.get(unique_id), _given(parameters)
        if file is None or given.keys() - {"tab", "form"}:
            return None
        anchor = given.get("form") or given.get("tab")
        return f"{file}#{anchor}" if anchor and unique_id in self.pages else file

    def _link(self, stem: str, path: str, given: dict[str, object]) -> str:
        file = "-".join([stem, *(safe_name(f"{name}-{given[name]}") for name in sorted(given))]) + ".html"
        self.linked.setdefault(file, (path, given))
        return file
