import os

import pytest

from scripts.environments import bin_folder
from tests.support.backend import Backend


@pytest.fixture
def shop(shop_after, tmp_path):
    copy = shop_after("build", dbt="v2")[0].copy_to(tmp_path)
    copy.variables["OPENLINEAGE_DBT_STALL_TIMEOUT"] = "0.5"
    return copy


def checks(space, *words, **variables):
    done = space.run("doctor", "--format", "json", *words, **variables)
    return done.code, {check["subject"]: check for check in done.json}


def test_a_healthy_set_up_fits_one_screen_and_sends_nothing(shop, backend):
    secrets = {"OPENLINEAGE_API_KEY": "a-long-key-1", "DBT_ENV_SECRET_PGPASSWORD": "a-long-password-2"}
    done = shop.run("doctor", "-t", "pg", **backend.variables, **secrets)
    assert done.code == 0 and len(done.stdout.splitlines()) < 24 and backend.requests == []
    for fact in (
        "2.0.0",
        "pg (postgres)",
        "postgres://localhost:5432",
        "unique id",
        f"{backend.url}/api/v1/lineage answers",
    ):
        assert fact in done.stdout
    assert "a-long" not in done.stdout + done.stderr


def test_each_fault_comes_with_its_fix(shop):
    down = Backend().variables
    shop.run("send-events", **down)
    path = os.pathsep.join(map(str, (bin_folder("v2"), bin_folder("peer"))))
    code, found = checks(shop, "--target", "nope", PATH=path, **down)
    faults = {subject for subject, check in found.items() if check["verdict"] == "fault" and check["fix"]}
    assert (code, faults) == (1, {"target", "transport", "outbox", "conflicts"})


@pytest.mark.parametrize(
    ("text", "variables", "said"),
    [
        ("transport:\n  apiKey: a-long-key-1: x\n", {}, "openlineage.yml, line 2"),
        ("transport: {url: 'http://backend.invalid'}", {}, "has no `type`"),
        ("transport: {type: composite}", {}, "work: the composite transport has no `transports`"),
        ("transport: {type: composite, transports: [{url: x}]}", {}, "a transport has no `type`"),
        ("transport: {type: composite, transports: [http]}", {}, "a transport has no `type`"),
        ("transport: {type: kafka, topic: t}", {}, "the Kafka transport has no `config`"),
        ("", {"OPENLINEAGE_CONFIG": "missing.yml"}, "names missing.yml, which is not a file"),
        ("", {"OPENLINEAGE_URL": "http://backend.invalid/api/v1/lineage"}, "has /api/v1 twice"),
    ],
)
def test_a_mistake_in_the_clients_settings_is_named(workspace, text, variables, said):
    done = workspace.write({"openlineage.yml": text}).run(
        "doctor", "--format=json", OPENLINEAGE__TRANSPORT=None, **variables
    )
    (check,) = [each for each in done.json if each["subject"] == "transport"]
    assert (check["verdict"], said in check["finding"], done.stderr) == ("fault", True, "")
    assert "a-long-key" not in done.stdout


def test_a_broken_file_beside_a_working_transport_costs_one_warning(shop):
    done = shop.write({"openlineage.yml": "a: b: c"}).run("send-events")
    assert done.events and done.stderr.count("openlineage.yml, line 1") == 1 and "Traceback" not in done.stderr


def test_with_nothing_in_place(workspace):
    code, found = checks(workspace, OPENLINEAGE_DBT_EXECUTABLE=workspace.root / "dbt", OPENLINEAGE__TRANSPORT=None)
    assert (code, [found[each]["verdict"] for each in ("dbt", "project", "transport")]) == (
        1,
        ["fault", "fault", "note"],
    )
