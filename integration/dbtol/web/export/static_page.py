"""A page of an export. This is the one place that tells it from a served page.

Templates ask the page for every link. One that only a server could answer is taken out of the finished HTML,
so whatever is added to the served pages leaves no dead link or control here.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlencode

from attrs import frozen
from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, FileSystemLoader, PrefixLoader
from markupsafe import Markup

from dbtol.catalog.alerts.outages import Outage
from dbtol.catalog.alerts.queries import Incident
from dbtol.catalog.applied_nodes import Home
from dbtol.catalog.environment_view import Catalog, EnvironmentView
from dbtol.catalog.queries.neighbours import Neighbour
from dbtol.web.export.addresses import Addresses, column_anchor
from dbtol.web.export.compact_markup import CompactMarkup
from dbtol.web.export.without_sql import UNNAMED, variables_without_sql
from dbtol.web.page_context import NavigationItem, Page
from dbtol.web.templating import templates

_NO_FILE = "no-file:"
# Users' text is escaped, so these match only the templates' own tags.
_CONTROL_WITHOUT_FILE = re.compile(rf'<a (?=[^>]*class="button)[^>]*href="{_NO_FILE}"[^>]*>.*?</a>', re.DOTALL)
_PLAIN_NAME = re.compile(r'[\w.]+|"[^"]+"|`[^`]+`')
_FILTER_FORM = re.compile(r"<form [^>]*data-swap.*?</form>", re.DOTALL)

assert templates.loader
# A template of the export's own replaces the served one of its name, and may extend that as `served/NAME`.
_templates = templates.overlay(
    loader=ChoiceLoader(
        [
            FileSystemLoader(Path(__file__).parent / "templates"),
            templates.loader,
            PrefixLoader({"served": templates.loader}),
        ]
    ),
    extensions=[CompactMarkup],
    cache_size=400,
)


def _in_single_quotes(text: str) -> Markup:
    """For an attribute that holds JSON, whose many double quotes then need no escape."""
    return Markup(str(Markup.escape(text)).replace("&#34;", '"'))


_templates.filters = {**templates.filters, "in_single_quotes": _in_single_quotes}


@frozen
class Site:
    """What all pages of one export share."""

    catalog: Catalog
    addresses: Addresses
    made_at: datetime
    # Of the latest run.
    commit: str | None
    select: str
    has_sql: bool


class StaticPage(Page):
    def __init__(self, site: Site, view: EnvironmentView, file: str, path: str, query: Mapping[str, object]) -> None:
        app = SimpleNamespace(state=SimpleNamespace(catalog=site.catalog, token=None))
        scope = {"type": "http", "app": app, "path": path, "query_string": urlencode(query).encode(), "headers": []}
        super().__init__(Request(scope))
        self.site = site
        self.view = view
        self.environment = view.environment
        self.scope = {}
        self.root = "../" * file.count("/")
        self._file = file
        self._folder = file[: file.rfind("/") + 1]
        self._own_anchor = f"{file}#"
        self._path = path

    column_anchor = staticmethod(column_anchor)

    @property
    def sections(self) -> Sequence[NavigationItem]:
        return [each for each in super().sections if self.url(each.path) != _NO_FILE]

    # An export holds no alerts, and nobody's notes.
    @property
    def outages(self) -> list[Outage]:
        return []

    def incidents_on(self, unique_id: str) -> list[Incident]:
        return []

    def url(self, path: str, **parameters: object) -> str:
        return self._relative(self.site.addresses.file_of(path, parameters))

    def resource(self, unique_id: str, home: Home | None = None, **parameters: object) -> str:
        if self._is_elsewhere(unique_id, home):
            return _NO_FILE
        return self._relative(self.site.addresses.resource(unique_id, parameters))

    def neighbour(self, found: Neighbour) -> str:
        if found.column:
            return self.column(found.table, found.column, found.home)
        return self.resource(found.table, found.home)

    def shows_column(self, name: str) -> bool:
        return self.site.has_sql or (bool(_PLAIN_NAME.fullmatch(name)) and not name.startswith(UNNAMED))

    def column(self, unique_id: str, column: str, home: Home | None = None) -> str:
        if self._is_elsewhere(unique_id, home):
            return _NO_FILE
        return self._relative(self.site.addresses.column(unique_id, column))

    def result(self, invocation_id: str, unique_id: str, home: Home | None = None) -> str:
        run = f"/runs/{invocation_id}"
        return self.resource(unique_id) if self._path == run else self.url(run)

    def lineage(self, unique_ids: Sequence[str], pattern: str = "+{}+", **parameters: object) -> str:
        """The whole graph, with the lineage of the first node lit."""
        return self.url("/lineage", node=next(iter(self.view.at_fault(unique_ids[0])), None), **parameters)

    def render(self, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
        return HTMLResponse(self.markup(template, **context), status)

    def markup(self, template: str, /, **context: Any) -> str:
        shown = context if self.site.has_sql else variables_without_sql(context)
        html = _templates.get_template(template).render(shown, page=self, static=f"{self.root}static")
        html = _FILTER_FORM.sub("", html)
        if _NO_FILE in html:
            # Without its address, a link is plain text.
            html = _CONTROL_WITHOUT_FILE.sub("", html).replace(f' href="{_NO_FILE}"', "")
        return html

    def _is_elsewhere(self, unique_id: str, home: Home | None) -> bool:
        """Another project's model has a page here if this project refers to it. That page cannot lead further."""
        if home is None:
            return False
        return not self.site.addresses.stands_in(unique_id) or self._path == f"/resources/{unique_id}"

    def _relative(self, address: str | None) -> str:
        if not address:
            return _NO_FILE
        if address.startswith(self._own_anchor):
            return address.removeprefix(self._file)
        return address.removeprefix(self._folder) if address.startswith(self._folder) else self.root + address


def shared_markup(site: Site, view: EnvironmentView) -> dict[str, str]:
    """What every resource's page would repeat. It would be a fifth of the site."""
    page = StaticPage(site, view, "resources/", "/resources/", {})
    return {
        "icons": templates.get_template("parts/icons.html").render(),
        "frame": page.markup("base.html").partition("<body>")[2].partition("<main")[0],
        "stage": _templates.from_string(
            "{% from 'parts/stage.html' import controls %}{{ controls('Neighbourhood') }}"
        ).render(),
    }
