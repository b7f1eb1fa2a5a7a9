"""Runs incremental models and snapshots as a deploy will: over a copy of the table that production has."""

import json
import secrets
from collections.abc import Collection, Mapping

from attrs import evolve, frozen

from dbtol.dbt.queries import Connection, Query, jinja_string, relation_arguments
from dbtol.dbt.query_bounds import is_turned_off
from dbtol.errors import DbtOlError
from dbtol.governance.review.checkout import Checkout
from dbtol.lineage.impact.change import is_named_alike
from dbtol.lineage.tables.standing_tables import is_refreshed
from dbtol.messages import log
from dbtol.model import Node, Project, Relation, Status
from dbtol.warehouses import warehouse_for

_KEEPS_ROWS = ("incremental", "snapshot")
# What dbt makes beside a table while it builds it, and leaves if it is stopped.
_BESIDE = ("", "__dbt_tmp", "__dbt_backup")
_DROP = """{% if execute %}{% for parts in fromjson(TABLES) %}
{% set found = adapter.get_relation(parts.database, parts.schema, parts.identifier) %}
{% if found %}{% do adapter.drop_relation(found) %}{% endif %}
{% endfor %}{% endif %}select 1"""


@frozen
class IncrementalRuns:
    # By unique id, dbt's error.
    failed: Mapping[str, str]
    # By unique id, why it was not run.
    not_run: Mapping[str, str]


def run_incrementally(
    connection: Connection, checkout: Checkout, production: Project, built: Collection[str], refreshed: Collection[str]
) -> IncrementalRuns:
    """Of the `built` nodes, those whose table the deploy will keep. The copies have names that nothing else has."""
    token, originals = secrets.token_hex(4), {}
    copies: dict[str, Relation] = {}
    for unique_id in sorted(built):
        node, old = checkout.parsed.nodes[unique_id], production.nodes.get(unique_id)
        if old and old.relation and node.relation and _keeps_table(old, node, unique_id in refreshed):
            copies[unique_id] = _named(node.relation, f"dbt_ol_{token}_{len(copies)}")
            originals[unique_id] = old.relation
    if not copies:
        return IncrementalRuns({}, {})
    log.info("running %d of them over a copy of production's table", len(copies))
    try:
        unread = [each for each in copies if is_turned_off(checkout.parsed.nodes[each])]
        not_run = _make_copies(connection, copies, originals, unread)
        aliases = {each: copy.identifier for each, copy in copies.items() if each not in not_run}
        results = checkout.run_as(aliases, built) if aliases else {}
    finally:
        _drop(connection, copies.values())
    statuses = {each: results[each].status if each in results else Status.SKIPPED for each in aliases}
    not_run |= {each: "a run above it failed" for each, status in statuses.items() if status is Status.SKIPPED}
    failed = {each: results[each].message or "" for each, status in statuses.items() if status is Status.ERROR}
    return IncrementalRuns(failed, not_run)


def _keeps_table(old: Node, new: Node, is_planned: bool) -> bool:
    is_a_table = old.materialized in ("table", *_KEEPS_ROWS) and is_named_alike(old, new)
    is_kept = new.materialized == "snapshot" or not is_refreshed(new, is_planned)
    return new.materialized in _KEEPS_ROWS and is_a_table and is_kept


def _named(relation: Relation, name: str) -> Relation:
    before, _, after = relation.rendered.rpartition(relation.identifier)
    return evolve(relation, identifier=name, rendered=f"{before}{name}{after}")


def _make_copies(
    connection: Connection, copies: Mapping[str, Relation], originals: Mapping[str, Relation], unread: Collection[str]
) -> dict[str, str]:
    """Gives the reasons for those that could not be made."""

    def failing(statement: str | None, unique_ids: Collection[str]) -> dict[str, str]:
        if statement is None:
            return dict.fromkeys(unique_ids, "no copy of a table can be made on this warehouse")
        sqls = (statement.format(copy=copies[each].rendered, table=originals[each].rendered) for each in unique_ids)
        answers = connection.run(list(map(Query, sqls)), connection.options.settings.query_timeout)
        errors = zip(unique_ids, (each.error for each in answers), strict=True)
        return {each: f"production's table could not be copied: {error}" for each, error in errors if error}

    statements = warehouse_for(connection.location.adapter).comparing
    uncloned = failing(statements.clone, copies)
    missing = failing(statements.empty, uncloned)
    # Over an empty table a watermark is null, so the run would take no rows, or fail where production's does not.
    failing(statements.fill, [each for each in uncloned if each not in missing and each not in unread])
    return missing


def _drop(connection: Connection, copies: Collection[Relation]) -> None:
    tables = [relation_arguments(_named(each, each.identifier + suffix)) for each in copies for suffix in _BESIDE]
    query = Query(_DROP.replace("TABLES", jinja_string(json.dumps(tables))), is_jinja=True)
    error: str | None = "it was interrupted"
    try:
        try:
            error = connection.run([query])[0].error
        except KeyboardInterrupt:
            log.warning("dropping the scratch tables first. Press Ctrl-C again to leave them")
            error = connection.run([query])[0].error
            raise
    except DbtOlError as refusal:
        error = refusal.message
    finally:
        if error:
            log.warning("these scratch tables may be left: %s (%s)", ", ".join(each.dotted for each in copies), error)
