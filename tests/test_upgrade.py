"""A home that a released dbt-ol filled opens whole with this one."""

import json
from functools import cache

import httpx
import pytest

from scripts.environments import uv
from tests.support import loopback
from tests.support.backend import Backend
from tests.support.dbt_cloud import DbtCloud, artifacts_in
from tests.support.workspace import ROOT, Workspace
from tests.web.support import serving

pytestmark = pytest.mark.slow
RELEASES = {"0.1.0": "cac030e", "0.2.0": "3e80143"}
JSON = ("--format", "json")
SHOP = ("--project", "shop")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """`release("0.1.0")` gives that release's command."""
    return cache(lambda version: install(tmp_path_factory.mktemp("released"), RELEASES[version]))


def install(folder, commit):
    uv("venv", "--no-project", "--python", "3.11", folder)
    requirement = f"dbt-ol[catalog,postgres] @ git+{ROOT.as_uri()}@{commit}"
    uv("pip", "install", "--no-config", "--python", folder / "bin/python", requirement)
    return folder / "bin/dbt-ol"


def keeps(old, new):
    """Whether `new` has all that `old` has. It may have more keys."""
    if isinstance(old, dict):
        return all(keeps(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(keeps, old, new))
    return old == new


def stored(shop, **how):
    def ask(*words):
        done = shop.run("catalog", *words, *JSON, **how)
        assert done.code == 0, done.stderr
        return done.json

    model = ask("show", "fct_orders", *SHOP)
    return {
        "projects": ask("project", "list"),
        "resources": [(each["unique_id"], each["last_run_at"], each["change"]) for each in ask("ls", *SHOP)],
        "model": {key: model[key] for key in ("raw_sql", "compiled_sql", "last_run", "columns", "field_history")},
        "runs": ask("runs", *SHOP),
        "results": ask("runs", "latest", "--sql", *SHOP)["results"],
        "builds": ask("performance", *SHOP)["days"],
        "fields": ask("field", "values", *SHOP),
    }


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
@pytest.mark.parametrize("version", RELEASES)
def test_a_released_home_opens_whole(release, version, store, request, tmp_path):
    released = release(version)
    shop, backend = Workspace(tmp_path).with_shop(), Backend()
    shop.variables = backend.variables | {"OPENLINEAGE_DBT_STALL_TIMEOUT": 0.2}
    if store == "postgres":
        shop.variables["OPENLINEAGE_DBT_CATALOG"] = request.getfixturevalue("postgres").create_database()

    def before(*words):
        done = shop.run(*words, program=released)
        assert done.code == 0, done.stdout + done.stderr
        return done

    with DbtCloud() as cloud:
        before("build")  # The backend is down, so the events stay in the outbox.
        (waiting,) = shop.run("flush", "--status", *JSON, program=released).json
        cloud.add_run(("dbt build", artifacts_in(shop.target)))
        urls = ("--api-url", cloud.url, "--discovery-url", f"{cloud.url}/graphql")
        before("catalog", "project", "add", "cloud", "--from", cloud.address, *urls, "--token", cloud.token)
        before("catalog", "project", "set", "shop", "--fields")
        before("catalog", "field", "rename", "dbt tags", "Labels")
        before("catalog", "project", "add", "copy", "--from", shop.home / "archive")
        secret = before("catalog", "project", "secret", "copy").stdout.strip()
        old = stored(shop, program=released)
        assert old["fields"] and waiting["events"] > 30

        new = stored(shop)
        assert [name for name in old if not keeps(old[name], new[name])] == []
        assert "the connection works" in shop.run("catalog", "project", "test", "cloud").stdout
    with serving(shop.environment()) as url:
        called = httpx.post(f"{url}/hooks/copy", headers={"Authorization": f"Bearer {secret}"}, trust_env=False)
    assert called.status_code == 202

    # The stored SQL is traced again, so the answers are this version's.
    trace = shop.run("catalog", "trace", "stg_payments.method", "--downstream", *SHOP, *JSON).json
    assert [each["model"] for each in trace["uses"]] == ["model.shop.int_card_payments"]
    again = shop.run("catalog", "project", "add", "again", "--from", shop.home / "archive")
    assert (again.code, "1 new" in again.stdout) == (0, True)

    with backend:
        assert shop.run("flush").code == 0
        assert len(backend.distinct_events()) == waiting["events"]
        assert shop.run("build").code == 0
    assert len(shop.run("catalog", "runs", *SHOP, *JSON).json) == 2
    assert {each["change"] for each in shop.run("catalog", "ls", "--changed", *SHOP, *JSON).json} == {"added"}


def test_a_released_home_sums_up_its_past_in_one_alert(release, tmp_path):
    released = release("0.1.0")
    models = {f"models/{name}.sql": f"select {{{{ env_var('{name}', '1') }}}} as n" for name in ("OLD", "NEW")}
    space, titles = Workspace(tmp_path, "v2").with_project(models), []

    def answer(request):
        titles.append(json.loads(request.body)["title"])
        return 200, b"ok"

    assert space.run("build", program=released, OLD="missing").code == 1
    assert space.run("catalog", "ls", program=released).code == 0
    assert space.run("build", program=released, OLD="missing").code == 1  # This one is not imported yet.
    with loopback.serving(answer) as address:
        rule = ("team", "--to", address.replace("http", "json"), "--environment", "dev")
        assert space.run("catalog", "alert", "add", *rule).code == 0
        assert space.run("catalog", "alert", "send").stdout == "sent 1 message\n"
        assert space.run("build", OLD="missing", NEW="missing").code == 1
        assert space.run("catalog", "alert", "send").code == 0
    assert titles == ["tiny (dev): already open: OLD failed to build", "tiny (dev): NEW failed to build"]


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_released_rules_incidents_and_waiting_messages_carry_on(release, store, request, tmp_path):
    models = {f"models/{name}.sql": f"select {{{{ env_var('{name}', '1') }}}} as n" for name in "ABC"}
    space, titles, is_up = Workspace(tmp_path, "v2").with_project(models), [], True
    if store == "postgres":
        space.variables["OPENLINEAGE_DBT_CATALOG"] = request.getfixturevalue("postgres").create_database()

    def answer(request):
        titles.extend([json.loads(request.body)["title"].removeprefix("tiny (dev): ")] * is_up)
        return 200 if is_up else 503, b"ok"

    def build_and_send(failing, **how):
        space.run("build", **dict.fromkeys(failing, "missing"), **how)
        space.run("catalog", "alert", "send", **how)

    with loopback.serving(answer) as address:
        rule = ("team", "--to", address.replace("http", "json"), "--environment", "dev")
        assert space.run("catalog", "alert", "add", *rule, program=release("0.2.0")).code == 0
        build_and_send("AB", program=release("0.2.0"))
        is_up = False
        build_and_send("BC", program=release("0.2.0"))
        old = space.run("catalog", "alert", "list", *JSON, program=release("0.2.0")).json
        assert old[0]["waiting"] == 2 and keeps(old, space.run("catalog", "alert", "list", *JSON).json)
        is_up = True
        build_and_send("")
    assert titles[0].endswith("failed to build, and 1 more")
    assert titles[1:] == ["partly resolved: A", "C failed to build", "resolved: B", "resolved: C"]
    incidents = space.run("catalog", "incident", "list", "--all", *JSON).json
    assert {each["cause"]["name"]: [message["role"] for message in each["messages"]] for each in incidents} == {
        name: ["opening", "recovery"] for name in "ABC"
    }
