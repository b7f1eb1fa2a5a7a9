"""A small project with a history, timed by the real clock, since only what follows a rule is news to it."""

from datetime import timedelta

from sqlalchemy import update

from dbtol.catalog.projects.environments import now
from dbtol.catalog.store import tables
from dbtol.warehouses import warehouse_for
from tests.catalog import made
from tests.catalog.made import check, exposure, model

BROKEN = {"orders": "error", "revenue": "skipped"}


def shop(**fields):
    """orders -> revenue -> board, and stock beside them. `fields` are those of orders."""
    orders = model("orders", **{"meta": {"owner": "Sales"}} | fields)
    revenue = model("revenue", orders, meta={"owner": "Finance"})
    stock = model("stock", meta={"owner": "Depot"}, tags=("depot",))
    tables_built = [orders, revenue, stock]
    return [*tables_built, exposure("board", revenue), *(check(f"on_{each.name}", each) for each in tables_built)]


def run(days_ago=0.0, nodes=None, rows=None, **more):
    days = (made.NOON - now()) / timedelta(days=1) + days_ago
    warehouse, is_v2 = warehouse_for(more.get("adapter")), more.get("dbt_version", "").startswith("2")
    usage = {name: warehouse.usage({"rows_affected": count}, is_v2=is_v2) for name, count in (rows or {}).items()}
    nodes = nodes or shop()
    # They take no time, so that the next run of a test is later than all of this one.
    seconds = dict.fromkeys((each.name for each in nodes), 0) | more.pop("seconds", {})
    return made.run(nodes, days, usage=usage, seconds=seconds, **more)


def history(days=10, until=1, **more):
    return [
        run(each, **{"rows": {"orders": 5000, "revenue": 900}} | more)
        for each in range(until + days - 1, until - 1, -1)
    ]


def backdate_rules(catalog, days=60):
    with catalog.database.writing() as connection:
        connection.execute(update(tables.alert_rules).values(created_at=now() - timedelta(days=days)))


def titles(messages):
    return [each["title"] for each in messages]


def by_rule(messages):
    """Each rule's titles, without the project."""
    found = {}
    for each in messages:
        found.setdefault(each["path"][1:], []).append(each["title"].partition(": ")[2])
    return found


def reasons(catalog, name):
    view = catalog.view()
    health = view.health[view.find(name).unique_id]
    return dict(zip(health.reason_ids, health.reasons, strict=True)) if health.level != "healthy" else {}
