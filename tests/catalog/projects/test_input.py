import pytest

from tests.catalog.made import on_sqlite
from tests.catalog.projects.support import dump

pytestmark = on_sqlite


@pytest.fixture
def added(ask, runs, add_run):
    add_run(".")
    assert ask("project", "add", "shop", "--from", runs).code == 0


@pytest.mark.parametrize(
    "pin",
    [
        "postgres://user:hunter22@db:5432",
        "postgres://user:hunter22/x@db",
        "postgres://db/shop?password=hunter22",
        "md:shop?motherduck_token=hunter22",
        "Server=db;PWD=hunter22",
    ],
)
def test_a_pin_that_holds_a_password_is_refused(ask, catalog, pin):
    done = ask("project", "add", "shop", "--warehouse", pin)
    assert (done.code, "may not hold a password" in done.stderr) == (2, True)
    assert "hunter22" not in repr([done, dump(catalog)])


@pytest.mark.parametrize("blank", ["", " "])
def test_an_empty_address_stands_for_no_place(added, ask, catalog, workspace, start_server, blank):
    before = dump(catalog)
    commands = (["add", "other", "--fields"], ["set", "shop"], ["test", "shop"])
    answers = [ask("project", *words, "--from", blank) for words in commands]
    for done in (*answers, workspace.run("send-events", "--from", blank)):
        assert (done.code, "the address of the location is empty" in done.stderr) == (2, True)
    assert start_server().put("/settings/projects/shop", json={"changes": {"place": blank}}).status_code == 400
    assert dump(catalog) == before


def test_a_change_must_name_a_setting(added, ask):
    assert "name a setting" in ask("project", "set", "shop").stderr
    assert ask("project", "set", "shop", "--warehouse", "").code == 0


def test_a_name_ends_in_no_space(ask, runs):
    assert "cannot be a name" in ask("project", "add", "shop ", "--from", runs).stderr


def test_the_path_of_a_manifest_means_its_folder(ask, listed, runs, add_run):
    add_run(".")
    assert "1 new" in ask("project", "add", "shop", "--from", runs / "manifest.json").stdout
    assert listed()["place"] == str(runs)


def test_the_list_as_csv_has_the_warnings(added, ask, runs):
    (runs / "manifest.json").write_text("{")
    assert ask("project", "sync", "shop").stderr.count(str(runs)) == 1
    assert "manifest.json is truncated" in ask("project", "list", "--format", "csv").stdout


def test_an_environment_without_runs_says_why(ask, runs, add_run):
    add_run(".")
    ask("project", "add", "shop", "--from", runs, "--environment", "ci")
    for command in ("ls", "runs"):
        said = ask(command, "--environment", "ci").stderr
        assert "whose runs are not imported" in said and "matches" not in said
    ask("environment", "set", "ci", "--type", "staging")
    assert ask("ls", "--environment", "ci").stderr == "dbt-ol: ci has no runs yet\n"


def test_a_webhook_may_end_in_a_slash(added, ask, start_server):
    headers = {"Authorization": f"Bearer {ask('project', 'secret', 'shop').stdout.strip()}"}
    server = start_server(token="t" * 16)
    answers = [server.post("/hooks/shop/", headers=each, follow_redirects=False) for each in ({}, headers)]
    assert [each.status_code for each in answers] == [401, 202]
