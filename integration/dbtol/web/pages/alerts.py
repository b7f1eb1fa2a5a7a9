"""The alert rules in the settings."""

from fastapi import APIRouter
from fastapi.responses import Response
from msgspec.structs import asdict

from dbtol.catalog.alerts import rules
from dbtol.catalog.alerts.records import DEFAULT_KINDS, KINDS, Scope
from dbtol.catalog.store.documents import Record
from dbtol.web.page_context import Page, ThisPage, json_response
from dbtol.web.pages.settings import Body, decoded

router = APIRouter(prefix="/settings/alerts", include_in_schema=False)


class _RuleForm(Record, frozen=True):
    name: str = ""
    # Empty keeps a stored rule's.
    url: str = ""
    scope: Scope = Scope()
    remind: str = ""


@router.get("")
def alerts(page: ThisPage) -> Response:
    return _with_form(page, "alert_settings.html", rules=rules.list_rules(page.catalog.database))


@router.get("/{name}")
def edit(page: ThisPage, name: str) -> Response:
    rule = rules.find_rule(page.catalog.database, name)
    covered, warnings = rules.covered_nodes(page.catalog, rule.scope), rules.scope_warnings(page.catalog, rule.scope)
    return _with_form(page, "alert_rule.html", rule=rule, covered=covered, warnings=warnings)


def _with_form(page: Page, template: str, **context: object) -> Response:
    no_address = None if page.catalog.database.settings.catalog_address else rules.NO_ADDRESS
    return page.render(template, kinds=KINDS, default_kinds=DEFAULT_KINDS, no_address=no_address, **context)


@router.post("")
def add(page: ThisPage, body: Body) -> Response:
    given = decoded(body, _RuleForm)
    warnings = rules.add_rule(page.catalog, given.name, given.url, given.scope, given.remind)
    return _saved(page, given.name, warnings, 201)


@router.put("/{name}")
def change(page: ThisPage, name: str, body: Body) -> Response:
    given = decoded(body, _RuleForm)
    warnings = rules.change_rule(page.catalog, name, given.url or None, given.remind, **asdict(given.scope))
    return _saved(page, name, warnings, 200)


def _saved(page: Page, name: str, warnings: list[str], status: int) -> Response:
    covered = rules.covered_nodes(page.catalog, rules.find_rule(page.catalog.database, name).scope)
    return json_response({"warnings": warnings, "covers": [each.words for each in covered]}, status)


@router.post("/{name}/test")
def test(page: ThisPage, name: str) -> Response:
    rules.send_test(page.catalog.database, name)
    return json_response({})


@router.delete("/{name}")
def remove(page: ThisPage, name: str) -> Response:
    rules.remove_rule(page.catalog.database, name)
    return json_response({})
