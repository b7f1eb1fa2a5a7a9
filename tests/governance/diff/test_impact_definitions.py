"""Edits to what YAML and config say of a node."""

import pytest

from tests.governance.projects import after_dbt, govern, ref, short
from tests.support.workspace import Workspace


def contracted(name, enforced=True, **columns):
    listed = [{"name": key, **value} for key, value in columns.items()]
    return {"name": name, "config": {"contract": {"enforced": enforced}, "materialized": "table"}, "columns": listed}


def release(root, is_new):
    whole, text = {"data_type": "int"}, {"data_type": "varchar(20)" if is_new else "varchar(10)"}
    sure = whole | {"constraints": [{"type": "not_null"}]}
    function = {"arguments": [{"name": "n", "data_type": "int"}], "returns": {"data_type": "text" if is_new else "int"}}
    freshness = {"warn_after": {"count": 1, "period": "day"}, "filter": "kind = 'a'"}
    properties = {
        "models": [
            contracted("narrowed", id=whole, **({} if is_new else {"n": whole})),
            contracted("retyped", id={"data_type": "bigint" if is_new else "int"}),
            contracted("released", not is_new, id=whole),
            contracted("loosened", id=whole if is_new else sure),
            contracted("widened", id=text),
        ],
        "functions": [{"name": "twice", **function}],
        "sources": [
            {
                "name": "main",
                "tables": [{"name": "loaded", "config": {"loaded_at_field": "at", "freshness": freshness}}],
            }
        ],
    }
    files = {f"models/{name}.sql": "select 1 as id" for name in ("retyped", "released", "loosened", "widened")}
    files |= {
        "models/narrowed.sql": "select 1 as id" + ("" if is_new else ", 2 as n"),
        "models/loaded.sql": "select now() as at" + ("" if is_new else ", 'a' as kind"),
        "models/calls.sql": "select {{ function('twice') }}(1) as n",
        "models/by_target.sql": "{{ config(materialized='table' if target.name == 'dev' else 'view', "
        f"post_hook='select ' ~ target.name | length) }}}} select id from {ref('widened')}",
        "models/schema.yml": properties,
        "functions/twice.sql": "n * 2",
    }
    space = Workspace(root).with_project(files)
    outputs = {"review" if is_new else "dev": {"type": "duckdb", "path": "tiny.duckdb", "database": "tiny"}}
    return after_dbt(space.write({"profiles.yml": {"tiny": {"target": min(outputs), "outputs": outputs}}}), "compile")


@pytest.mark.slow
def test_contracts_functions_freshness_filters_and_config_by_target(tmp_path):
    old, new = release(tmp_path / "old", False), release(tmp_path / "new", True)
    report = govern(new, "diff", old.target, ".", code=1)
    assert {(short(row["node"]), row["column"]) for row in report["breaks"]} == {
        ("narrowed", "n"),
        ("retyped", "id"),
        ("released", None),
        ("loosened", "id"),
    }
    rows = {short(row["unique_id"]): row for row in report["impact"]}
    assert rows["twice"]["verdict"] == rows["calls"]["verdict"] == "changes"
    assert (rows["main.loaded"]["verdict"], rows["main.loaded"]["columns"]) == ("breaks", ["kind"])
    assert "config" not in rows["by_target"]["reason"]
    assert "by_target" not in {short(row["node"]) for row in report["nodes"]}
