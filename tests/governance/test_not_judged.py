"""What a report could not look at does not pass."""

from tests.governance.projects import after_dbt, exposure, govern, project, ref, short
from tests.support.workspace import Workspace


def test_a_manifest_that_has_lost_its_sql_is_clean_only_if_nothing_was_edited(tmp_path):
    sql = {"stg": "select 1 as id, 2 as tax", "taxes": f"select tax from {ref('stg')}"}
    production = project(tmp_path / "prod", sql, "compile")
    space = after_dbt(production.copy_to(tmp_path / "ci"), "parse")
    assert govern(space, "diff", production.target, ".", code=0)["impact"] == []
    after_dbt(space.write({"models/stg.sql": "select 1 as id"}), "parse")
    report = govern(space, "diff", production.target, ".", code=1)
    assert (report["not_judged"], report["summary"].startswith("Not judged")) == (["model.tiny.stg"], True)
    after_dbt(space, "compile", "--select", "stg")
    rows = govern(space, "diff", production.target, ".", code=1)["impact"]
    assert [short(row["unique_id"]) for row in rows if row["verdict"] == "breaks"] == ["taxes"]


def test_a_project_whose_models_are_all_in_a_package_does_not_pass(tmp_path):
    files = {
        "dbt_packages/shop/dbt_project.yml": {"name": "shop", "version": "1.0.0", "config-version": 2},
        "dbt_packages/shop/models/orders.sql": "select 1 as id",
        "models/schema.yml": {"exposures": [exposure("board", "orders", description="Sales.")]},
    }
    space = after_dbt(Workspace(tmp_path, "v2").with_project(files), "compile")
    for command in ("check", "unused"):
        summary = govern(space, command, code=1)["summary"]
        assert summary.startswith("Not judged") and "packages: [shop]" in summary
    space.write({"governance.yml": {"packages": ["shop"]}})
    assert govern(space, "unused", code=0)["tables"] == []
