import json
from urllib.parse import quote

import httpx
import jsonschema
import pytest

from dbtol.catalog.environment_view import Catalog
from dbtol.cli import main
from dbtol.settings import Settings
from dbtol.web.node_selector import selector_of
from tests.catalog import made
from tests.web.company import ODD_NAME

HTML = {"accept": "text/html"}


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("resources?select=staged%2B&exclude=opaque", "ls --select staged+ --exclude opaque"),
        ("resources?search=cents&health=caution", "ls --search cents --health caution"),
        ("changes?", "ls --changed"),
        ("resources/orders?", "show orders"),
        ("runs?", "runs"),
        ("runs/latest?", "runs latest"),
        ("performance?days=3", "performance --days 3"),
        ("resources/orders/performance?", "performance orders"),
        ("cost?by=day", "cost --by day"),
    ],
)
def test_the_api_answers_as_the_cli_does(client, company, monkeypatch, capsys, path, command):
    for name, value in (company.variables | {"OPENLINEAGE_DBT_HOME": company.home}).items():
        monkeypatch.setenv(name, str(value))
    assert main(["catalog", *command.split(), "--project", "p", "--format", "json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed and client().get(f"/api/{path}&project=p").json() == printed


def test_a_trace_is_a_graph_of_columns(client):
    trace = client().get("/api/resources/orders/trace?project=p&column=euros&direction=upstream").json()
    names = [each["name"] for each in trace["columns"]]
    steps = [(names[each["source"]], each["kind"], names[each["target"]]) for each in trace["steps"]]
    assert steps == [("cents", "transformed", "euros"), ("amount", "rename", "cents")]


def test_every_answer_fits_the_openapi_document(client):
    asker = client()
    document = asker.get("/api/openapi.json").json()
    assert len(document["paths"]) >= 20
    incident_id = asker.get("/api/incidents?project=p&with_ended=true").json()[0]["id"]
    for path, operations in document["paths"].items():
        url = path.format(name="orders", invocation_id="latest", incident_id=incident_id)
        answer = asker.get(url, params={"project": "p", "column": "euros", "q": "orders"})
        assert answer.status_code == 200, path
        schema = operations["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(answer.json(), schema | {"components": document["components"]})


def test_a_name_may_hold_anything(client):
    answer = client().get(f"/api/resources/{quote(ODD_NAME, safe='')}?project=p")
    assert answer.json()["entry"]["name"] == ODD_NAME


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/api/resources", 400, "there are several projects"),
        ("/api/resources?project=p&select=a+tags:x", 400, '"selector":"a tags:x","offset":2'),
        ("/api/resources/ordrs?project=p", 404, "Did you mean orders?"),
        ("/api/cost?project=p&days=0", 400, "bad value for days"),
        ("/resources/ordrs", 404, "Did you mean orders?"),
        ("/resources/orders/lineage?column=no", 404, "Its known columns are cents, euros"),
        ("/resources?sort=colour", 404, "no such column"),
        ("/?project=gone", 404, "The catalog has p, web, wide"),
        ("/lineage?environment=gone", 404, "has no environment"),
        ("/runs?day=yesterday", 400, "ad value for day"),
        ("/runs?day=9999-12-31", 200, "No run matches"),
        ("/runs/gone", 404, "no run"),
        ("/performance?job=gone", 404, "The jobs are"),
        ("/tests?offset=999", 200, "has_euros"),
        ("/search?q=%00", 200, "Nothing matches"),
        ("/nowhere", 404, "no such page"),
    ],
)
def test_bad_input_is_named(client, path, status, words):
    answer = client().get(path, headers=HTML)
    assert answer.status_code == status and words in answer.text


def test_every_resource_has_its_pages(shop_url):
    with httpx.Client(base_url=shop_url, trust_env=False) as asker:
        kinds = ["model", "source", "seed", "snapshot", "exposure", "test", "unit_test", "operation"]
        found = asker.get("/api/resources", params={"resource_type": kinds}).json()
        assert len(found) >= 27
        for name in [each["unique_id"] for each in found] + ["macro.shop.load_raw"]:
            tabs = ("general", "columns", "sql", "tests", "performance")
            for path in (f"/lineage/panel?node={name}", *(f"/resources/{name}?tab={tab}" for tab in tabs)):
                assert asker.get(path).status_code == 200, path


def test_a_nodes_selector_selects_it_alone(tmp_path):
    def model(name, *folders, package="p", **fields):
        return made.model(name, package=package, fqn=(package, *folders, *name.split(".")), **fields)

    nodes = [
        *(model("staging", "marts"), model("orders", "staging"), model("orders", package="lib"), model("p")),
        *(model("with space+"), model("plain"), made.source("orders"), made.exposure("orders")),
    ]
    catalog = Catalog(Settings({"OPENLINEAGE_DBT_CATALOG": f"sqlite:///{tmp_path}/catalog.db"}))
    made.take(catalog, made.run(nodes))
    view = catalog.view()
    for node in nodes:
        assert view.selector.select(selector_of(view, node.unique_id)) == {node.unique_id}
    assert selector_of(view, "model.p.plain") == "plain"
    catalog.database.close()
