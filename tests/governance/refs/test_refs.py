import pytest

from tests.governance.projects import exposure, govern, groups, model, project, ref, short

ONE = "select 1 as id"
READS = {
    "finance": {"ledger": None, "int_steps": "ledger", "revenue": "int_steps", "tested": None, "counted": None},
    "growth": {"funnel": "revenue", "shortcut": "int_steps", "board": "funnel"},
}
PROPOSED = {
    **dict.fromkeys(("ledger", "shortcut"), "private"),
    **dict.fromkeys(("int_steps", "tested", "counted"), "protected"),
    **dict.fromkeys(("revenue", "board"), "public"),
    "funnel": "private",
}


def two_teams(root, config, dbt="v2"):
    sql, models = {}, []
    link = {"relationships": {"arguments": {"to": "ref('tested')", "field": "id"}}}
    for team, reads in READS.items():
        for name, parent in reads.items():
            sql[f"marts/{team}/{name}"] = f"select * from {ref(parent)}" if parent else ONE
            tests = {"name": "id", "data_tests": ["unique", *([link] if name == "funnel" else [])]}
            models.append(model(name, tests, **config(team, name)))
    files = {"tests/singular.sql": f"select * from {ref('counted')}"}
    return project(
        root, sql, "parse", dbt, files, models=models, groups=groups(*READS), exposures=[exposure("tv", "board")]
    )


def proposed(report):
    return {short(each["model"]): each["proposed"] for each in report["proposals"]}


def test_refs_across_groups(tmp_path):
    report = govern(two_teams(tmp_path, lambda team, _: {"group": team, "meta": {}}), "refs", code=1)
    assert report["pairs"][0] == {
        "from_team": "growth",
        "to_team": "finance",
        "count": 3,
        "not_public": 3,
        "from_owner": ["Growth team"],
        "to_owner": ["Finance team"],
    }
    assert [(each["from_team"], short(each["node"])[:8], short(each["refs"])) for each in report["refs"]] == [
        ("(no group)", "singular", "counted"),
        ("growth", "funnel", "revenue"),
        ("growth", "shortcut", "int_steps"),
        ("growth", "relation", "tested"),
    ]
    assert proposed(report) == PROPOSED
    assert [short(each["model"]) for each in report["can_go_private"]] == ["ledger", "funnel", "shortcut"]


@pytest.mark.parametrize("dbt", [pytest.param("v1", marks=pytest.mark.slow), "v2"])
def test_dbt_accepts_the_proposed_access(tmp_path, dbt):
    report = govern(two_teams(tmp_path, lambda team, name: {"group": team, "access": PROPOSED[name]}, dbt), "refs")
    assert (proposed(report), report["can_go_private"]) == (PROPOSED, [])


@pytest.mark.parametrize("basis", ["owner", "folder"])
def test_without_groups_teams_come_from_owners_or_folders(tmp_path, basis):
    workspace = two_teams(tmp_path, lambda team, _: {"meta": {"owner": team} if basis == "owner" else {}})
    report = govern(workspace, "refs")
    assert f"by {basis}" in report["summary"]
    assert [report["pairs"][0][key] for key in ("from_team", "to_team", "count")] == ["growth", "finance", 3]
    assert proposed(report) == PROPOSED
    assert govern(workspace, "refs", "--teams-from", "group", code=0)["refs"] == []
