import pytest

from tests.governance.projects import (
    CUSTOMERS,
    PII,
    column,
    edited_manifest,
    exposure,
    govern,
    groups,
    model,
    project,
    ref,
    short,
    source,
)


def release(root, is_new, command="compile"):
    sql = {
        "stg": f"select id, email, age, {'upper' if is_new else 'lower'}(city) as city from {CUSTOMERS}",
        "api": f"select id, {'email' if is_new else 'age'} from {ref('stg')}",
        "inner": f"select id from {ref('stg' if is_new else 'calm')}",
        "calm": "select 1 as id",
        "fresh" if is_new else "retired": "select 1 as id",
    }
    key = {"name": "id", "data_type": "text" if is_new else "int"}
    models = [
        model("api", key, column("email" if is_new else "age"), access="public"),
        model("inner", group="finance", access="private" if is_new else "protected"),
        model("calm", description="New words." if is_new else "Words."),
        *([] if is_new else [model("retired", access="public")]),
    ]
    exposures = [
        exposure("app", "api"),
        exposure("quiet", "calm"),
        exposure("old_habit", "calm" if is_new else "retired"),
    ]
    sources = [source("crm", {"customers": [column("email", **PII)]})]
    return project(root, sql, command, models=models, exposures=exposures, sources=sources, groups=groups("finance"))


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    return release(tmp_path_factory.mktemp("old"), False), release(tmp_path_factory.mktemp("new"), True)


def rows(report, section, *keys):
    return [tuple(short(v) if isinstance(v := each[key], str) else v for key in keys) for each in report[section]]


def test_two_releases(releases):
    old, new = releases
    report = govern(new, "diff", old.project, new.target / "manifest.json", code=1)
    assert rows(report, "nodes", "change", "node", "detail") == [
        ("changed", "api", "code"),
        ("changed", "calm", "description"),
        ("added", "fresh", ""),
        ("changed", "inner", "code, access protected -> private"),
        ("removed", "retired", ""),
        ("changed", "stg", "code"),
    ]
    assert rows(report, "edges", "change", "parent", "child") == [
        ("added", "calm", "old_habit"),
        ("removed", "calm", "inner"),
        ("removed", "retired", "old_habit"),
        ("added", "stg", "inner"),
    ]
    assert rows(report, "columns", "change", "node", "name", "detail") == [
        ("removed", "api", "age", ""),
        ("added", "api", "email", ""),
        ("changed", "api", "id", "type int -> text"),
    ]
    assert rows(report, "lineage", "change", "column", "input") == [
        ("removed", "api.age", "stg.age"),
        ("added", "api.email", "stg.email"),
        ("removed", "inner.id", "calm.id"),
        ("added", "inner.id", "stg.id"),
        ("changed", "stg.city", "crm.customers.city"),
    ]
    assert [report["lineage"][-1][key].lower() for key in ("before", "after")] == ["lower(city)", "upper(city)"]
    assert rows(report, "breaks", "node", "column") == [
        ("api", "age"),
        ("api", "id"),
        ("inner", None),
        ("retired", None),
    ]
    assert rows(report, "exposures", "exposure", "cause", "breaking") == [
        ("app", "api", True),
        ("old_habit", "retired", True),
    ]
    assert rows(report, "new_pii", "column", "exposure", "precision") == [("crm.customers.email", "app", "column")]
    assert report["old_invocation_id"] != report["invocation_id"]


def test_a_release_that_is_only_parsed_invents_no_change_and_hides_none(releases, tmp_path):
    old, new = releases
    parsed = release(tmp_path, False, "parse")
    for pair in ((parsed, old), (old, parsed), (old, old)):
        report = govern(old, "diff", *(each.target for each in pair), code=0)
        assert not any(report[key] for key in ("nodes", "edges", "columns", "lineage", "exposures"))
    report = govern(old, "diff", parsed.target, new.target, code=1)
    assert ("api", "age") in rows(report, "breaks", "node", "column")
    assert rows(report, "new_pii", "exposure") == [("app",)]
    assert "without compiled SQL" in report["summary"]
    report = govern(old, "diff", old.target, release(tmp_path, True, "parse").target, code=1)
    assert rows(report, "new_pii", "exposure", "precision") == [("app", "model")]


def test_a_public_model_breaks_by_a_new_schema_and_not_by_another_target(releases, tmp_path):
    def moved(config):
        def edit(manifest):
            for node in manifest["nodes"].values():
                node["schema"] = "gold"
                node["unrendered_config"] |= config

        return govern(releases[0], "diff", releases[0].target, edited_manifest(releases[0], tmp_path, edit))

    assert moved({})["breaks"] == []
    assert rows(moved({"schema": "gold"}), "breaks", "node") == [("api",), ("retired",)]


def test_a_macro_changes_its_users_and_a_seed_its_columns(tmp_path):
    def with_files(name, limit, header):
        macros = f"{{% macro inner() %}}{limit}{{% endmacro %}}{{% macro outer() %}}{{{{ inner() }}}}{{% endmacro %}}"
        files = {"macros/m.sql": macros, "seeds/codes.csv": f"{header}\n1,2\n"}
        sql = {"m": "select 1 as id limit {{ outer() }}"}
        return project(tmp_path / name, sql, "compile", files=files, exposures=[exposure("e", "m")])

    old, new = with_files("old", 1, "a,b"), with_files("new", 2, "a,c")
    report = govern(new, "diff", old.project, ".", "--full-refresh", "codes", code=0)
    assert rows(report, "nodes", "node", "detail") == [("m", "macro")]
    assert rows(report, "columns", "change", "name") == [("removed", "b"), ("added", "c")]
    assert rows(report, "exposures", "exposure", "cause", "breaking") == [("e", "m", False)]


def test_the_same_shop_from_v1_and_v2_has_no_difference(shop_after):
    old, new = (shop_after("build", dbt=dbt)[0] for dbt in ("v1", "v2"))
    report = govern(new, "diff", old.target, new.target, code=0)
    assert {key: value for key, value in report.items() if isinstance(value, list) and value} == {}


@pytest.mark.parametrize("variables", [{}, {"DBT_ENV_SECRET_SALT": "pepper-2-9f8e7d"}])
def test_a_formula_never_shows_a_secret_even_a_former_one(releases, tmp_path, variables):
    def salted(salt):
        def edit(manifest):
            node = manifest["nodes"]["model.tiny.stg"]
            node["raw_code"] = node["raw_code"].replace("(city)", "(city || '{{ env_var(\"DBT_ENV_SECRET_SALT\") }}')")
            node["compiled_code"] = node["compiled_code"].replace("(city)", f"(city || '{salt}')")

        (tmp_path / salt[7]).mkdir()
        return edited_manifest(releases[0], tmp_path / salt[7], edit)

    report = govern(releases[0], "diff", salted("pepper-1-1a2b3c"), salted("pepper-2-9f8e7d"), **variables)
    assert rows(report, "lineage", "change", "column") == [("changed", "stg.city")]
    assert "pepper" not in str(report)


@pytest.mark.parametrize(("added", "found"), [("email", ["crm.customers.email"]), ("city", [])])
def test_a_new_column_alone_is_new_pii_if_it_holds_some(releases, tmp_path, added, found):
    def edit(manifest):
        api = manifest["nodes"]["model.tiny.api"]
        api.update({key: api[key].replace("id,", f"id, {added} as more,") for key in ("raw_code", "compiled_code")})

    old = releases[0]
    report = govern(old, "diff", ".", edited_manifest(old, tmp_path, edit))
    assert [short(each["column"]) for each in report["new_pii"]] == found
