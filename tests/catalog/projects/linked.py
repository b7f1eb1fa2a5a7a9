"""Two projects, of which one reads the other's models."""

from msgspec.structs import replace

from dbtol.model import Relation
from tests.catalog.made import check, exposure, model, run

STAGED = model("staged", package="core", sql="select 1 as cents, 2 as region, 3 as unread")
ORDERS = replace(
    model("orders", STAGED, package="core", sql="select cents, region, unread from db.s.staged"),
    access="public",
    materialized="incremental",
    pointer=Relation("db", "s", "orders_latest"),
)
CORE = [STAGED, ORDERS, check("has_cents", STAGED), model("aside", STAGED, package="core")]
# As dbt writes another project's model into a manifest.
STAND_IN = replace(
    ORDERS, depends_on=(), raw_sql="", compiled_sql=None, materialized="view", pointer=None, description=""
)


def core(days, **statuses):
    return run(CORE, days, project_name="core", statuses=statuses)


def web(parent, name="web"):
    sql = f"select cents / 100 as euros from {parent.relation.dotted} where region = 2"
    report = model("report", parent, package="web", sql=sql)
    return run([parent, report, exposure("board", report)], 1, only=["report"], project_name=name)
