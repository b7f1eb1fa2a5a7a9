"""Runs made up for what real dbt cannot do quickly: history over months, other warehouses, every failure."""

import uuid
from datetime import datetime, timedelta, timezone

import pytest
from msgspec.structs import replace

from dbtol import model as m
from dbtol.catalog.ingest.run import ingest_run
from dbtol.dbt.artifacts.measurements import with_measurements
from dbtol.model.measurement import MeasuredColumn, Measurement
from dbtol.settings import Settings

# Noon, so that a run and its queries fall on one day.
NOON = datetime.now(timezone.utc).replace(hour=12, minute=0, second=0, microsecond=0)


def ago(days=0.0, seconds=0.0):
    return NOON - timedelta(days=days, seconds=-seconds)


def _node(kind, name, parents=(), package="p", **fields):
    fields = {"description": "Described.", "fqn": (package, *name.split("."))} | fields
    depends_on = tuple(parent.unique_id for parent in parents)
    return m.Node(f"{kind.value}.{package}.{name}", kind, name.split(".")[-1], package, depends_on=depends_on, **fields)


def model(name, *parents, sql="select 1 as id", **fields):
    relation = None if fields.get("materialized") == "ephemeral" else m.Relation("db", "s", name, f"db.s.{name}")
    fields = {"materialized": "table", "raw_sql": sql, "compiled_sql": sql, "relation": relation} | fields
    return _node(m.Kind.MODEL, name, parents, **fields)


def source(name, checked=True, **fields):
    facts = m.Source("raw", warn_after=m.FreshnessRule(30, "day") if checked else None)
    return _node(m.Kind.SOURCE, f"raw.{name}", source=facts, relation=m.Relation("db", "raw", name), **fields)


def check(name, subject, *others, column=None):
    test = m.Test("not_null", subject.unique_id, column)
    return _node(m.Kind.TEST, name, (subject, *others), test=test, compiled_sql="select 1")


def exposure(name, *parents):
    return _node(m.Kind.EXPOSURE, name, parents, exposure=m.Exposure("dashboard", m.Owner("Finance")))


def run(nodes, days=0.0, *, only=None, statuses=None, seconds=None, freshness=None, usage=None, tables=None, **more):
    """Nodes run one after the other, for a second each. `more` are fields of the invocation, or the adapter."""
    at = started = ago(days)
    adapter, key = more.pop("adapter", "duckdb"), str(uuid.uuid4())
    runs = [n for n in nodes if n.kind in (m.Kind.MODEL, m.Kind.TEST) and not n.is_ephemeral]
    results = []
    for node in runs if only is None else [n for n in runs if n.name in only]:
        status = m.Status((statuses or {}).get(node.name, "success"))
        end = at + timedelta(seconds=(seconds or {}).get(node.name, 1))
        used = (usage or {}).get(node.name, m.Usage())
        results.append(
            m.NodeResult(node.unique_id, status, at, end, f"said {status.value}", None, used, node.compiled_sql)
        )
        at = end
    # As dbt does, it compiles only what it runs.
    ran = {result.unique_id for result in results}
    nodes = [n if n.unique_id in ran or n.is_ephemeral else replace(n, compiled_sql=None) for n in nodes]
    failed = any(result.status in (m.Status.ERROR, m.Status.FAIL) for result in results)
    outcome = m.Outcome.NODES_FAILED if failed else m.Outcome.SUCCESS
    fields = {"command": "build", "project_name": "p", "target_name": "prod", "outcome": outcome} | more
    invocation = m.Invocation(run_id=key, invocation_id=key, started_at=started, ended_at=at, **fields)
    project = m.Project(invocation.project_name, adapter, {n.unique_id: n for n in nodes}, tables=tables or {})
    checked = [m.FreshnessResult(f"source.p.raw.{name}", status, at) for name, status in (freshness or {}).items()]
    return m.Run(invocation, replace(project, invocation_id=key, generated_at=started), tuple(results), tuple(checked))


def measured(nodes, days, tables):
    """A run of `measure`. `tables` has, by name, the rows and each column's figures."""
    at, found = ago(days), {}

    def column(name, rows, nulls=0, distinct=5, mean=None, age_days=None):
        total, newest = mean and mean * (rows - nulls), age_days and at - timedelta(days=age_days)
        return MeasuredColumn(
            name, "INTEGER" if mean else "DATE" if newest else "TEXT", "", nulls, distinct, total, newest
        )

    for node in (each for each in nodes if each.name in tables):
        rows, columns = tables[node.name]
        figures = tuple(column(name, rows, **given) for name, given in columns.items())
        found[node.unique_id] = Measurement(node.relation, at, figures, rows=rows, rows_read=rows)
    parsed = run(nodes, days, only=(), command="measure")
    return m.Run(parsed.invocation, with_measurements(parsed.project, found))


def take(catalog, *runs, **where):
    for each in runs:
        with catalog.database.writing() as connection:
            ingest_run(connection, each, Settings(), **where)


def names(done):
    assert done.code == 0, done.stderr
    return [each["name"] for each in done.json]


# For what does not depend on the database.
on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
