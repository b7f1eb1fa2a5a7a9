import os
import pty
import subprocess

import pytest

from dbtol.catalog.projects.settings import parse_schedule
from tests.catalog.made import on_sqlite
from tests.catalog.projects.support import dump
from tests.support.dbt_cloud import DbtCloud
from tests.support.workspace import DBT_OL

KEY = "OPENLINEAGE_DBT_CATALOG_KEY"


@pytest.fixture
def added(ask, cloud, cloud_flags):
    done = ask("project", "add", "shop", *cloud_flags, "--token", "-", stdin=f"{cloud.token}\r\n")
    assert done.code == 0, done.stderr
    return done


def test_a_token_is_stored_encrypted_and_never_shown(added, ask, catalog, cloud, workspace, start_server):
    server = start_server()
    shown = [added, ask("project", "list", "--format", "json"), ask("project", "test", "shop")]
    pages = [server.get(path).text for path in ("/settings", "/settings/projects/shop", "/api/projects")]
    assert "dbt-cloud://42" in pages[1] and "the connection works" in shown[2].stdout
    assert cloud.token not in repr([shown, pages, dump(catalog), workspace.all_we_wrote()])
    assert (workspace.home / "catalog.key").stat().st_mode & 0o777 == 0o600


@on_sqlite
def test_testing_stores_nothing_and_names_the_fault(ask, catalog, cloud, cloud_flags, workspace):
    before = dump(catalog)
    good = ask("project", "test", *cloud_flags, "--token", cloud.token)
    assert [line.split()[2:] for line in good.stdout.splitlines()[1:3]] == [
        ["71", "Production", "production", "yes"],
        ["72", "Staging", "staging"],
    ]
    assert "no dbt Cloud environment is chosen" in good.stderr
    cloud.intercept = lambda request: (401, {"status": {"user_message": f"Bad {request.headers['Authorization']}"}})
    for command in (["test"], ["add", "shop"]):
        bad = ask("project", *command, *cloud_flags, "--token", "dbtc_Wrong-0815")
        assert (bad.code, "token" in bad.stderr, "dbtc_Wrong-0815" in bad.stderr) == (2, True, False)
    assert dump(catalog) == before and not (workspace.home / "catalog.key").exists()


@on_sqlite
def test_production_is_chosen_whatever_its_name_unless_that_is_ambiguous(ask, listed, cloud, cloud_flags):
    os.environ["OPENLINEAGE_DBT_CLOUD_TOKEN"] = cloud.token
    cloud.environments[1]["name"] = "Main"
    assert "reading Main" in ask("project", "add", "shop", *cloud_flags).stderr
    assert [(each["name"], each["type"]) for each in ask("environment", "list", "--format", "json").json] == [
        ("Main", "production")
    ]
    cloud.projects.append({"id": 8, "name": "Finance", "connection_id": 5})
    cloud.environments.append(cloud.environments[1] | {"id": 81, "project_id": 8})
    assert "no dbt Cloud environment is chosen" in ask("project", "add", "either", *cloud_flags).stderr
    assert listed("either")["status"] == "warning"
    ask("project", "add", "finance", *cloud_flags, "--project-id", "8")
    assert listed("finance")["options"]["environment_ids"] == "81"


@on_sqlite
def test_a_terminal_is_asked_for_the_token_and_the_environments(catalog, listed, workspace, cloud, cloud_flags):
    ours, its = pty.openpty()
    command = [DBT_OL, "catalog", "project", "add", "shop", *cloud_flags]
    with subprocess.Popen(command, stdin=its, stdout=its, stderr=its, env=os.environ, start_new_session=True) as adding:
        seen = b""
        for prompt, typed in ((b"Token:", cloud.token), (b"commas [71]:", "71,72"), (b"nothing new", "")):
            while prompt not in seen:
                seen += os.read(ours, 4096)
            os.write(ours, f"{typed}\n".encode())
    os.close(ours)
    os.close(its)
    assert (adding.returncode, cloud.token.encode() in seen) == (0, False)
    assert listed()["options"]["environment_ids"] == "71,72"


@on_sqlite
@pytest.mark.parametrize("option", ["api_url", "discovery_url", "place"])
def test_a_stored_token_never_goes_to_a_changed_address(added, ask, cloud, start_server, option):
    with DbtCloud() as other:
        changes = {"place": "dbt-cloud://43"} if option == "place" else {"options": {option: other.url}}
        flags = ["--from", changes["place"]] if option == "place" else [f"--{option.replace('_', '-')}", other.url]
        server, draft, before = start_server(), {"name": "shop", "changes": changes}, len(cloud.requests)
        said = [ask("project", command, "shop", *flags).stderr for command in ("set", "test", "add")]
        said += [server.post(f"/settings/{path}", json=draft).text for path in ("test", "environments")]
        said.append(server.put("/settings/projects/shop", json=draft).text)
        assert all("the token must be entered again" in each for each in said), said
        assert (other.requests, len(cloud.requests)) == ([], before)


@on_sqlite
def test_other_settings_change_without_the_token(added, ask, listed):
    os.environ["OPENLINEAGE_DBT_CLOUD_TOKEN"] = "of another account"
    assert ask("project", "set", "shop", "--environment-ids", "72", "--every", "90m", "--fields").code == 0
    assert ask("project", "sync", "shop").code == 0
    found = listed()
    assert (found["options"]["environment_ids"], found["every"], found["fields"]) == ("72", "90m", True)


@on_sqlite
def test_a_missing_wrong_or_readable_key_is_named(added, ask, listed, cloud, cloud_flags, workspace):
    file = workspace.home / "catalog.key"
    key = file.read_text()
    file.chmod(0o644)
    assert "chmod 600" in ask("project", "sync", "shop").stderr
    file.unlink()
    assert "the key to the stored secrets is missing" in ask("project", "sync", "shop").stderr
    assert "is missing" in ask("project", "add", "other", *cloud_flags, "--token", cloud.token).stderr
    assert (listed()["status"], file.exists()) == ("failed", False)
    for value, said in (("short", "short enough to guess"), ("x" * 32, "not the one"), (key, "nothing new")):
        os.environ[KEY] = value
        done = ask("project", "sync", "shop")
        assert said in done.stderr + done.stdout
    os.environ[KEY] = "y" * 32
    assert ask("project", "set", "shop", "--token", cloud.token).code == ask("project", "sync", "shop").code == 0


@on_sqlite
@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("add a/b --from .", "cannot be a name"),
        ("add a --from . --every soon", "is not a schedule"),
        ("add a --from 42 --token t", "takes no token. That is for dbt Cloud, with an address like dbt-cloud://"),
        ("add a --from s3:/bucket", "must start with s3://"),
        ("add a --from https://example.invalid/deploy/42", "for dbt Cloud dbt-cloud://"),
        ("add a --fields --forward", "has no location"),
        ("add a --from dbt-cloud://1", "needs its token"),
        ("add a --from dbt-cloud://1 --token -", "stdin has no line"),
        ("add a --from dbt-cloud://1 --token t --api-url http://u:p@127.0.0.1:9", "may not hold a password"),
        ("add a", "--from"),
        ("test", "no location to test"),
        *((f"{command} a", "there is no project 'a'") for command in ("set", "test", "sync", "secret", "delete")),
    ],
)
def test_bad_input(ask, words, said):
    done = ask("project", *words.split())
    assert (done.code, said in done.stderr) == (2, True), done.stderr
    assert ask("project", "list", "--format", "json").json == []


@pytest.mark.parametrize(
    ("text", "seconds"), [("15", 900), ("15m", 900), (" 2 Hours", 7200), ("1.5h", 5400), ("1d", 86400), ("OFF", None)]
)
def test_schedules(text, seconds):
    assert parse_schedule(text) == seconds
