import pytest
from msgspec.structs import replace

from dbtol.catalog.queries.column_trace import trace_column
from dbtol.catalog.queries.graphs import project_graph, resource_graph
from dbtol.model import Relation, WarehouseLocation
from dbtol.warehouses import may_be_same
from tests.catalog.made import exposure, model, on_sqlite, run, source, take

EAST, WEST = "postgres://east:5432", "postgres://west:5432"
RELATIVE, ABSOLUTE = "duckdb://db.duckdb", "duckdb:///data/shop/db.duckdb"
ORDERS = replace(source("orders"), relation=Relation("DB", "S", "Orders"))


def builder(name, warehouse, table="orders", days=1):
    above = model(f"{name}_staged", package=name)
    nodes = [above, model(table, above, package=name, sql=f"select id from db.s.{above.name}")]
    return run(nodes, days, project_name=name, location=warehouse and WarehouseLocation("postgres", warehouse))


def reader(warehouse=None):
    return run([ORDERS, model("report", ORDERS)], location=warehouse and WarehouseLocation("postgres", warehouse))


def linked(catalog):
    return [owner for owner, user, _ in project_graph(catalog.database).edges if user == "p"]


def test_a_link_shows_in_the_graphs_and_goes_with_its_table(catalog, ask, start_server):
    take(catalog, reader())
    assert len(resource_graph(catalog.view("p")).nodes) == 2
    take(catalog, builder("core", EAST))
    graph = resource_graph(catalog.view("p"), "+report")
    names = [(each.name, each.external) for each in graph.nodes]
    assert {(names[parent], names[child]) for parent, child in graph.edges} == {
        (("orders", True), ("raw.orders", False)),
        (("raw.orders", False), ("report", False)),
    }
    assert linked(catalog) == ["core"]
    assert "source.p.raw.orders in p" in ask("show", "orders", "--project", "core").stdout
    traced = trace_column(catalog.view("p"), "model.core.orders", "id", "upstream")
    assert [each.table for each in traced.columns] == ["model.core.orders", "model.core.core_staged"]
    server = start_server()
    assert "raw.orders" in server.get("/resources/model.core.orders?project=core").text
    for path in ("/lineage/projects?", "/lineage/panel?node=model.core.orders&", "/resources/model.core.orders?", "/?"):
        assert server.get(f"{path}project=p").status_code == 200
    take(catalog, builder("core", EAST, table="renamed", days=0))
    assert (linked(catalog), len(resource_graph(catalog.view("p")).nodes)) == ([], 2)


@on_sqlite
@pytest.mark.parametrize(
    ("builders", "own", "pins", "expected", "warning"),
    [
        ({"a": None}, None, {}, ["a"], ""),
        ({"a": EAST}, WEST, {}, ["a"], ""),
        ({"a": EAST, "b": WEST}, None, {}, [], "the database db is in several warehouses"),
        ({"a": EAST, "b": WEST}, WEST, {}, ["b"], "the database db is in several warehouses"),
        ({"a": EAST, "b": WEST}, None, {"p": EAST}, ["a"], ""),
        ({"a": EAST}, WEST, {"p": WEST}, [], ""),
        ({"a": EAST}, WEST, {"a": EAST}, [], ""),
        ({"a": EAST}, None, {"p": WEST}, ["a"], f"the pinned warehouse {WEST} is not in the catalog"),
        ({"a": None, "b": None}, None, {}, [], "several projects build db.s.orders"),
        ({"a": None, "b": None}, None, {"b": WEST, "p": WEST}, ["b"], ""),
        ({"a": RELATIVE}, None, {"p": ABSOLUTE}, ["a"], ""),
        ({"a": RELATIVE, "b": ABSOLUTE}, ABSOLUTE, {}, ["b"], ""),
    ],
)
def test_pins(catalog, ask, listed, builders, own, pins, expected, warning):
    take(catalog, reader(own), *(builder(name, warehouse) for name, warehouse in builders.items()))
    for name, warehouse in pins.items():
        ask("project", "set", name, "--warehouse", warehouse)
    done = ask("project", "sync", "p")
    assert (done.code, linked(catalog), listed("p")["status"]) == (0, expected, "warning" if warning else "success")
    assert warning in done.stderr


def test_when_the_pinned_warehouse_goes_tables_match_as_without_a_pin(catalog, ask):
    take(catalog, reader(), builder("a", EAST), builder("b", WEST))
    ask("project", "set", "p", "--warehouse", WEST)
    assert catalog.view("p").parents(ORDERS.unique_id) == ["model.b.orders"]
    ask("project", "delete", "b")
    assert catalog.view("p").parents(ORDERS.unique_id) == ["model.a.orders"]
    assert f"as without a pin. It has {EAST}" in ask("project", "sync", "p").stderr
    ask("project", "delete", "a")
    assert catalog.view("p").parents(ORDERS.unique_id) == []


@on_sqlite
def test_a_table_that_a_project_builds_itself_links_to_no_other(catalog):
    take(catalog, run([ORDERS, model("orders")]), builder("core", EAST))
    assert linked(catalog) == []


@on_sqlite
def test_one_duckdb_file_links_however_its_path_is_written(catalog, ask):
    take(catalog, reader(ABSOLUTE), builder("a", RELATIVE), builder("b", "duckdb://../shop/db.duckdb", table="other"))
    assert (linked(catalog), "warehouses" in ask("project", "sync", "p").stderr) == (["a"], False)


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("./db.duckdb", "/data/shop/db.duckdb", True),
        ("../../shop/db.duckdb", "/data/shop/db.duckdb", True),
        ("shop/db.duckdb", r"C:\data\shop\db.duckdb", True),
        ("/data/web/../shop/db.duckdb", "/data/shop/db.duckdb", True),
        ("/shop/db.duckdb", "/data/shop/db.duckdb", False),
        ("dev/db.duckdb", "prod/db.duckdb", False),
        ("db.duckdb", "/data/old_db.duckdb", False),
        ("db.duckdb", "s3://bucket/db.duckdb", False),
    ],
)
def test_paths_that_may_be_one_file(one, other, expected):
    pair = (f"duckdb://{one}", f"duckdb://{other}")
    assert may_be_same(*pair) == may_be_same(*reversed(pair)) == expected


@on_sqlite
@pytest.mark.parametrize("warehouses", [(EAST, WEST), (None, None)])
def test_a_source_that_cannot_be_linked_is_no_evidence_of_health(catalog, ask, warehouses):
    def board():
        return catalog.view("p").health["exposure.p.board"]

    report = model("report", ORDERS)
    take(catalog, run([ORDERS, report, exposure("board", report)], freshness={"orders": "pass"}))
    assert board().level == "healthy"
    take(catalog, *map(builder, "ab", warehouses))
    assert (board().level, "another project may build raw.orders" in board().reasons[0]) == ("unknown", True)
    for name in "ap":
        ask("project", "set", name, "--warehouse", EAST)
    assert board().level == "healthy"
