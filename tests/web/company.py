"""Made-up projects: `p` with days of history and awkward text, `web` that builds on it, and `wide`."""

from msgspec.structs import replace

from dbtol import model as m
from tests.catalog import made

MARKUP = '<img src=x onerror="alert(1)">'
DESCRIPTION = f"""**Bold** {MARKUP} <script>document.title = 1</script>

[web](https://example.com/a) [mail](mailto:a@example.com) [script](javascript:alert(1)) [data](data:text/html,x)
![picture](https://example.com/a.png)

| left | right |
|:--|--:|
| 1 | 2 |
"""
ODD_NAME = "a/b #1?&%"
TIB = 2**40


def runs():
    raw = made.source("orders", columns=(m.Column("amount", description="In cents."),))
    staged = made.model("staged", raw, sql="select amount as cents from db.raw.orders", tags=("daily",))
    orders = made.model(
        "orders",
        staged,
        sql="select cents, cents / 100 as euros from db.s.staged",
        access="public",
        meta={"owner": "finance"},
    )
    opaque = made.model("opaque", orders, sql="select euros from db.s.orders where (((")
    odd = made.model(
        "odd",
        sql=f"select '{MARKUP}' as \"{ODD_NAME}\"",
        description=DESCRIPTION,
        meta={"owner": "=1+1", MARKUP: MARKUP},
        tags=(MARKUP,),
        columns=(m.Column(ODD_NAME, description=MARKUP),),
    )
    board = replace(
        made.exposure("board", orders), exposure=m.Exposure("ml", m.Owner(MARKUP), url="javascript:alert(1)")
    )
    named = [made.model(MARKUP, odd), made.model(ODD_NAME, odd)]
    nodes = [raw, staged, orders, opaque, odd, *named, board, made.check("has_euros", orders, column="euros")]
    usage = {"orders": m.Usage(bytes_billed=TIB)}
    for days, seconds in ((4, 2), (3, 2), (1, 9)):
        facts = {"seconds": {"orders": seconds}, "usage": usage, "freshness": {"orders": "pass"}}
        yield made.run(nodes, days, adapter="bigquery", **facts)
    yield made.run(nodes, 2, adapter="bigquery", command="run", only=["staged"], statuses={"staged": "error"})
    yield made.run([raw, staged], 5, target_name="dev")

    report = made.model("report", orders, package="web")
    yield made.run([replace(orders, depends_on=(), raw_sql=""), report], 6, only=["report"], project_name="web")

    base = made.model("base", package="wide")
    yield made.run([base, *(made.model(f"w{n:03}", base, package="wide") for n in range(700))], 7, project_name="wide")
