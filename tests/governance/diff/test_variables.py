"""What dbt-ol notes of vars and environment variables, and what the diff makes of it."""

import json
import shutil

import pytest

from tests.governance.projects import govern, short
from tests.support.workspace import Workspace

KEY = "0f" * 16
HOOKS = {"by_env": "env_var('RATE')", "by_flag": "var('pin')", "by_file": "var('days')", "by_token": "var('api_token')"}
HOOKED = """{{ config(materialized="table", post_hook="update {{ this }} set x = {{ CALL }}") }} select 0 as x"""
FILES = {f"models/{name}.sql": HOOKED.replace("CALL", call) for name, call in HOOKS.items()}
FILES["models/salted.sql"] = """select md5('{{ env_var("HASH_SALT") }}') as x"""


def release(root, *words, rate="17", pin=4711, days=3, salt="pepper", **variables):
    space = Workspace(root, "v2").with_project(FILES, vars={"days": days, "api_token": 1234})
    done = space.run(*words or ["compile"], "--vars", f"pin: {pin}", RATE=rate, HASH_SALT=salt, **variables)
    assert done.code == 0, done.stdout + done.stderr
    return space, done


def changed(old, new):
    report = govern(new, "diff", old, ".", code=0)
    return {short(row["unique_id"]) for row in report["impact"]}, report["summary"]


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    return release(tmp_path_factory.mktemp("prod"), "build", OPENLINEAGE_DBT_DIGEST_KEY=KEY)[0]


def test_machines_that_share_a_key_see_which_values_changed(production, tmp_path):
    (archived,) = [each.parent for each in production.home.rglob("dbt-ol.json")]
    same, _ = release(tmp_path / "same", OPENLINEAGE_DBT_DIGEST_KEY=KEY)
    other, _ = release(tmp_path / "other", rate="18", pin=1, days=4, salt="paprika", OPENLINEAGE_DBT_DIGEST_KEY=KEY)
    for old in (production.target, archived):
        names, summary = changed(old, same)
        assert (names, "noticed only" in summary) == (set(), False)
        assert changed(old, other)[0] == {"by_env", "by_flag", "by_file", "salted"}


def test_without_a_shared_key_only_the_projects_own_values_are_compared(production, tmp_path):
    space, _ = release(tmp_path, rate="18", days=4)
    names, summary = changed(production.target, space)
    assert (names, summary.count("different keys")) == ({"by_file"}, 1)
    assert (space.home / "digest-key").stat().st_mode & 0o077 == 0


def test_a_manifest_that_plain_dbt_wrote_has_no_record(production, tmp_path):
    space = production.copy_to(tmp_path)
    assert space.plain_dbt("compile", "--vars", "pin: 1", RATE="1", HASH_SALT="pepper").code == 0
    names, summary = changed(production.target, space)
    assert (names, summary.count("no record")) == (set(), 1)


def test_no_value_from_outside_can_be_found_by_guessing(tmp_path):
    def digests():
        space, _ = release(tmp_path)
        shutil.rmtree(space.home)
        return json.loads((space.target / "dbt-ol-variables.json").read_text())["digests"]

    first, second = digests(), digests()
    # Whoever lacks the home's key gets other digests from the very same values.
    assert {name for name in first if first[name] == second[name]} == {"var:days"}
    assert first.keys() == {"var:days", "var:pin", "var:api_token", "env_var:RATE", "env_var:HASH_SALT"}


def test_a_key_that_could_be_guessed_is_not_used(tmp_path):
    space, done = release(tmp_path, OPENLINEAGE_DBT_DIGEST_KEY="hunter2")
    assert "fewer than 32 characters" in done.stderr
    assert not (space.target / "dbt-ol-variables.json").exists()
