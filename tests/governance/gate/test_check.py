import shutil

import pytest

from tests.governance.projects import (
    CUSTOMERS,
    PII,
    after_dbt,
    column,
    exposure,
    govern,
    groups,
    model,
    project,
    ref,
    short,
    source,
)
from tests.support.workspace import Workspace

ONE = "select 1 as id"
MODELS, SOURCES = "models/marts/_models.yml", "models/staging/_sources.yml"


def found(report, key="findings"):
    return sorted((each["rule"], ".".join(filter(None, (short(each["node"]), each["column"])))) for each in report[key])


@pytest.fixture(scope="module")
def parsed_shop(tmp_path_factory):
    return after_dbt(Workspace(tmp_path_factory.mktemp("shop"), "v2").with_shop(), "parse")


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_shop_passes_against_its_own_state_from_either_dbt(parsed_shop, shop_after, dbt):
    report = govern(parsed_shop, "check", "--state", shop_after("build", dbt=dbt)[0].target, code=0)
    assert report["findings"] == []
    debt = {each["rule"]: each["count"] for each in report["debt"]}
    assert debt == {"model-description": 7, "model-owner": 8, "pii-spelling": 3, "public-pii": 1}


def both_rules(name):
    return [("model-description", name), ("model-owner", name)]


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        (MODELS, "    description: One row per customer.\n", "", [("model-description", "dim_customers")]),
        ("models/new.sql", "", ONE, both_rules("new")),
        ("models/marts/mailing_list.sql", "lower(", "upper(", both_rules("mailing_list")),
        ("models/marts/mailing_list.sql", "\n", "\r\n", []),
        (
            "dbt_project.yml",
            "intermediate: {+materialized: view}",
            "intermediate: {+materialized: table}",
            [("model-description", "int_payments")],
        ),
        ("dbt_project.yml", "staging: {+materialized: view", "staging: {+tags: [x], +materialized: view", []),
        ("profiles.yml", "schema: main", "schema: ci_123", []),
        (MODELS, "{group: growth, access: public}", "{access: public}", [("model-owner", "dim_customers")]),
        (SOURCES, "description: Where receipts are sent.", "", [("description-removed", "crm.customers.email")]),
        (SOURCES, "description: One row per order.", "", [("description-removed", "store.orders")]),
        (SOURCES, "description: The customer system.", "", [("description-removed", "crm.customers")]),
        (SOURCES, "{pii: true}", "{pii: false}", [("pii-flag-removed", "crm.customers.email")]),
        (SOURCES, "name: last_name", "name: other", [
            ("pii-flag-removed", "crm.customers.last_name"), ("pii-spelling", "crm.customers.other")
        ]),
        (SOURCES, "{sensitive: y}", "{sensitive: y, gdpr: y}", [("pii-spelling", "crm.customers.phone")]),
        (SOURCES, "{sensitive: y}", "{pii: true, pii_type: phone}", []),
        (MODELS, "ref('mailing_list')", "ref('int_payments')", [("intermediate-use", "newsletter")]),
    ],
)  # fmt: skip
def test_a_change_answers_for_what_it_touched_or_made_worse(parsed_shop, tmp_path, file, old, new, expected):
    shop = parsed_shop.copy_to(tmp_path)
    shutil.rmtree(shop.target)
    text = (shop.project / file).read_text() if old else ""
    assert old in text
    after_dbt(shop.write({file: text.replace(old, new)}), "parse")
    report = govern(shop, "check", "--state", parsed_shop.target, code=int(bool(expected)))
    assert found(report) == expected
    assert all((shop.project / each["file"]).is_file() and each["fix"] for each in report["findings"])


def test_a_flag_may_not_leave_with_a_change_of_name(tmp_path):
    def release(name, *columns):
        sql = {f"{name}_code": f"select email from {CUSTOMERS}", f"{name}_unrelated": f"select '{name}' as email"}
        sql[f"{name}_table"] = f"{{{{ config(alias='kept') }}}} select '{name}' as email"
        models = [model(each, *columns) for each in sql]
        return project(tmp_path / name, sql, models=models, sources=[source("crm", {"customers": []})])

    old, new = release("old", column("email", **PII)), release("new", column("email"))
    lost = [node for rule, node in found(govern(new, "check", "--state", old.target)) if rule == "pii-flag-removed"]
    assert lost == ["new_code.email", "new_table.email", "new_unrelated.email"]


def test_a_flag_follows_a_star_into_the_table_that_takes_its_place(tmp_path):
    def release(name, sql, *columns):
        models = {name: sql, "reader": f"select 1 as one from {ref(name)}"} | (
            {"apart": "select * from t"} if not columns else {}
        )
        return project(
            tmp_path / name, models, models=[model(name, *columns)], sources=[source("crm", {"customers": []})]
        )

    old = release("people", f"select email from {CUSTOMERS}", column("email", **PII))
    new = release("persons", f"select * from {CUSTOMERS}")
    lost = [node for rule, node in found(govern(new, "check", "--state", old.target)) if rule == "pii-flag-removed"]
    assert lost == ["persons.email"]


def test_a_gate_that_judged_nothing_says_so(tmp_path):
    workspace = project(tmp_path, {}, files={"macros/m.sql": "{% macro m() %}{% endmacro %}"})
    assert "Nothing was judged: no rule applies" in govern(workspace, "check", code=0)["summary"]


def test_a_flag_may_leave_only_with_its_column(tmp_path):
    def release(name, columns, upstream):
        sql = {
            "stg": f"select {upstream} from {CUSTOMERS}",
            "star": f"select * from {ref('stg')}",
            "keeps": f"select email from {CUSTOMERS}",
            "raw_star": f"select * from {CUSTOMERS}",
        }
        models = [model(each, *columns) for each in sql]
        return project(tmp_path / name, sql, models=models, sources=[source("crm", {"customers": []})])

    old, new = release("old", [column("email", **PII)], "id, email"), release("new", [], "id")
    assert found(govern(new, "check", "--state", old.target)) == [
        ("pii-flag-removed", "keeps.email"),
        ("pii-flag-removed", "raw_star.email"),
    ]


@pytest.fixture(scope="module")
def sinner(tmp_path_factory):
    public = ["contactEmail", "PHONE_2", "national_id", "ssn", "headphones", "is_email_verified", "session"]
    spellings = [
        *(column("right", **PII), column("denied", pii=False), column("untyped", pii=True)),
        *(column("upper", PII=True), column("word", pii="y"), column("tagged", tags=["pii"])),
        column("excused", gdpr=True, governance_waive="pii-spelling"),
    ]
    sql = dict.fromkeys(("blank", "unowned", "excused", "api", "inside", "int_steps"), ONE)
    sql |= {name: f"select * from {ref('int_steps')}" for name in ("friend", "stranger")}
    return project(
        tmp_path_factory.mktemp("sinner"),
        sql | {"off": "{{ config(enabled=false) }} select 1"},
        groups=groups("finance", "growth"),
        models=[
            model("blank", description=" "),
            model("unowned", meta={}),
            model("excused", description="", meta={"governance_waive": {"model-owner": "Goes in May.", "oner": ""}}),
            model("api", *map(column, public), column("email", pii=False), access="public"),
            model("inside", column("email"), *spellings),
            model("int_steps", meta={}, group="finance"),
            model("friend", group="finance"),
            model("stranger", group="growth"),
        ],
        exposures=[
            exposure("fine", "api"),
            exposure("nobodys", "api", owner=""),
            exposure("at_disabled", "api", "off"),
            exposure("at_missing", "gone"),
            exposure("at_nothing"),
            exposure("at_steps", "int_steps"),
            exposure("turned_off", "off", config={"enabled": False}),
        ],
    )


def test_each_rule(sinner):
    report = govern(sinner, "check", code=1)
    assert found(report) == [
        ("exposure-owner", "nobodys"),
        *(("exposure-targets", name) for name in ("at_disabled", "at_missing", "at_nothing")),
        *(("intermediate-use", name) for name in ("at_steps", "stranger")),
        *(("model-description", name) for name in ("blank", "excused")),
        ("model-owner", "unowned"),
        *(("pii-spelling", f"inside.{name}") for name in ("tagged", "untyped", "upper", "word")),
        *(("public-pii", f"api.{name}") for name in ("PHONE_2", "contactEmail", "national_id", "ssn")),
    ]
    assert found(report, "waived") == [("model-owner", "excused"), ("pii-spelling", "inside.excused")]
    messages = [each["message"] for each in report["findings"]]
    assert "Exposure at_disabled points at off, which is disabled." in messages
    assert "Exposure at_missing points at gone, which does not exist." in messages


def test_a_waiver_of_no_rule_is_named(sinner):
    assert "model.tiny.excused waives `oner`, which is not a rule" in sinner.run("govern", "check").stderr


def test_rules_can_be_warnings_or_off(sinner, tmp_path):
    off = "exposure-owner exposure-targets model-description pii-spelling".split()
    levels = "".join(f"  {name}: off\n" for name in off) + "  model-owner: warn\n  public-pii: WARN\n"
    (tmp_path / "rules.yml").write_text(f"intermediate_prefixes: [tmp_]\npii_column_words: session\nrules:\n{levels}")
    report = govern(sinner, "check", "--rules", tmp_path / "rules.yml", code=0)
    assert found(report) == [("model-owner", "unowned"), ("public-pii", "api.session")]
    assert {each["level"] for each in report["findings"]} == {"warn"}


def test_a_package_is_judged_only_on_request(tmp_path):
    files = {
        "packages.yml": {"packages": [{"local": "shared"}]},
        "shared/dbt_project.yml": {"name": "shared", "version": "1.0.0", "config-version": 2},
        "shared/models/theirs.sql": ONE,
    }
    workspace = after_dbt(project(tmp_path, {"ours": ONE}, "deps", files=files, models=[model("ours")]), "parse")
    govern(workspace, "check", code=0)
    report = govern(workspace.write({"governance.yml": "packages: [shared]"}), "check", code=1)
    assert found(report) == both_rules("theirs")
    assert all((workspace.project / each["file"]).is_file() for each in report["findings"])
    refused = workspace.write({"governance.yml": "packages: [shard]"}).run("govern", "check")
    assert refused.code == 2
    assert "`shard`, which is not installed" in refused.stderr
    assert "Did you mean `shared`?" in refused.stderr


def test_sarif_points_at_the_line_from_the_repositorys_root(parsed_shop, tmp_path):
    shop = parsed_shop.copy_to(tmp_path)
    (tmp_path / ".git").mkdir()
    done = shop.run("govern", "check", "--format", "sarif", "--sarif", "out.sarif")
    [run] = done.json["runs"]
    assert (done.code, done.json["version"]) == (1, "2.1.0")
    assert (shop.project / "out.sarif").read_text().count("ruleId") == len(run["results"]) == 19
    assert {each["ruleId"] for each in run["results"]} <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    [result] = [each for each in run["results"] if each["message"]["text"].startswith("crm.customers.phone")]
    place = result["locations"][0]["physicalLocation"]
    lines = (tmp_path / place["artifactLocation"]["uri"]).read_text().splitlines()
    assert lines[place["region"]["startLine"] - 1].strip() == "- name: phone"


def test_a_stale_column_is_old_debt_unless_a_change_above_it_made_it_stale(tmp_path):
    def compiled(name, first):
        sql = {"first": first, "second": f"select * from {ref('first')}", "third": f"select * from {ref('second')}"}
        models = [model("first"), model("second"), model("third", column("id"), column("age"), column("never"))]
        return project(tmp_path / name, sql, "compile", models=models)

    before, after = compiled("before", "select 1 as id, 2 as age"), compiled("after", ONE)
    report = govern(after, "check", "--state", before.target)
    assert found(report) == [("stale-column", "third.age")]
    assert report["debt"] == [{"rule": "stale-column", "count": 1}]


def test_a_stale_column_is_looked_for_wherever_a_var_may_have_changed_the_columns(tmp_path):
    sql = {"first": "select 1 as {{ var('name', 'age') }}", "by_hand": "select * from main.first", "aside": ONE}
    models = [model("first"), model("by_hand", column("age")), model("aside", column("never"))]
    before, after = (project(tmp_path / name, sql, "compile", models=models) for name in ("before", "after"))
    after.run("compile", "--vars", "name: years")
    report = govern(after, "check", "--state", before.target)
    assert (found(report), report["debt"]) == ([("stale-column", "by_hand.age")], [])


def test_against_a_state_that_was_only_parsed_a_stale_column_is_old_debt_where_nothing_changed(tmp_path):
    def release(name, command, columns, *newly_documented):
        sql = {
            "kept": ONE,
            "below_kept": f"select * from {ref('kept')}",
            "edited": f"select {columns}",
            "below_edited": f"select * from {ref('edited')}",
            "by_hand": "select * from main.edited",
            "by_macro": "select {{ listed() }}",
        }
        models = [model(each, column("age")) for each in ("below_edited", "by_hand", "by_macro")]
        models += [model("kept"), model("edited"), model("below_kept", column("never"), *newly_documented)]
        macro = {"macros/listed.sql": f"{{% macro listed() %}} {columns} {{% endmacro %}}"}
        return project(tmp_path / name, sql, command, files=macro, models=models)

    before, after = release("old", "parse", "1 as id, 2 as age"), release("new", "compile", "1 as id", column("typo"))
    report = govern(after, "check", "--state", before.target)
    new = ("below_edited.age", "below_kept.typo", "by_hand.age", "by_macro.age")
    assert found(report) == [("stale-column", each) for each in new]
    assert report["debt"] == [{"rule": "stale-column", "count": 1}]
