import pytest

from tests.fields.test_values import values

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


@pytest.mark.parametrize(("dbt", "url"), [("v1", "sqlite"), ("v2", "postgres")], indirect=["url"])
def test_the_labels_of_a_real_build(workspace, ask, sync, dbt, url):
    workspace.dbt = dbt
    done = workspace.with_project(FILES, models={"tiny": {"+meta": {"owner": "data"}}}).plain_dbt("build")
    assert done.code == 0, done.stdout
    assert ask("project", "add", "p", "--from", workspace.target).code == 0
    assert sync() == []
    assert values(ask) == {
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
