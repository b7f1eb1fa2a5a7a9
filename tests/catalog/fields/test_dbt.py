import pytest

from tests.catalog.fields.support import history, values

SOURCES = {
    "version": 2,
    "sources": [
        {
            "name": "crm",
            "config": {"tags": ["raw"], "meta": {"system": "crm", "tier": "block"}},
            "tables": [{"name": "people", "config": {"tags": ["people"], "meta": {"tier": "table"}}}],
        }
    ],
    "models": [
        {
            "name": "a",
            "config": {"meta": {"tier": "gold", "sla": {"hours": 6}}},
            "columns": [{"name": "id", "config": {"tags": ["key"], "meta": {"pii": True}}}],
        }
    ],
    "seeds": [{"name": "s", "config": {"meta": {"rows": 1}}}],
}
SNAPSHOT = """{% snapshot kept %}
{{ config(target_schema='main', unique_key='id', strategy='check', check_cols='all', tags=['slow']) }}
select * from {{ ref('a') }}
{% endsnapshot %}"""
FILES = {
    "models/a.sql": "{{ config(tags=['daily']) }} select 1 as id",
    "models/all.yml": SOURCES,
    "seeds/s.csv": "id\n1\n",
    "snapshots/kept.sql": SNAPSHOT,
}
MODELS = {"tiny": {"+meta": {"owner": "data"}}}
VALUES = {
    ("a", "dbt tags"): ["daily"],
    ("a", "dbt: owner"): "data",
    ("a", "dbt: tier"): "gold",
    ("a.id", "dbt tags"): ["key"],
    ("a.id", "dbt: pii"): "true",
    ("s", "dbt: rows"): "1",
    ("kept", "dbt tags"): ["slow"],
    ("crm.people", "dbt tags"): ["people", "raw"],
    ("crm.people", "dbt: system"): "crm",
    ("crm.people", "dbt: tier"): "table",
}


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.slow
def test_a_folder_of_dbt_v1_and_a_failure_that_does_not_fail_its_sync(workspace, ask):
    assert workspace.with_project(FILES, models=MODELS).plain_dbt("build").code == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dbtol.catalog.fields.sync.mark_changed", lambda *_: 1 / 0)
        done = ask("project", "add", "p", "--from", workspace.target, "--fields")
    assert (done.code, "custom fields were not updated" in done.stderr) == (0, True)
    assert ask("project", "sync", "p").code == 0
    assert values(ask) == VALUES

    assert ask("project", "delete", "p", "--yes").code == 0
    assert ask("project", "add", "p", "--from", workspace.target).code == 0
    assert values(ask) == {}
    assert {each["name"] for each in ask("field", "list", "--format", "json").json} == {name for _, name in VALUES}


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_the_archive_of_dbt_v2(workspace, ask):
    workspace.dbt = "v2"
    assert workspace.with_project(FILES, models=MODELS).run("build").code == 0
    assert values(ask) == {}
    assert ask("project", "set", "tiny", "--fields").code == 0
    assert values(ask) == VALUES
    assert ask("project", "set", "tiny", "--field-keys", "sla, pii").code == 0
    assert values(ask, "sla", "tier") == {("a", "dbt: sla"): '{"hours":6}'}

    assert workspace.write({"models/a.sql": "{{ config(tags=['hourly']) }} select 1 as id"}).run("run").code == 0
    assert history(ask, "a")[0] == (None, "dbt tags", ["daily"], ["hourly"])
