"""A value from outside the repository is private whatever its name, and masking it changes no name, edge or verdict."""

import json
import random
import shutil
import string

import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlglot import exp

from dbtol.secrets import Secrets
from dbtol.secrets.origins import ProjectSecrets
from dbtol.secrets.values import private_parts
from tests.support.events import column_sources, end_of, names
from tests.support.workspace import Workspace

NAMES = ["HASH_SALT_V2", "PII_SALT_PROD", "SALT_VALUE", "DBPASS", "SFTP_PASSCODE", "ENCRYPT_KEY", "DB_PASS_PROD"]
ALPHABETS = [string.ascii_letters + string.digits + more for more in ("", "!#", "+/=", "-_.@$%&")] + [
    "abcdef0123456789"
]
NUMERIC_SALT = "8302957716"
UNMASKED = {"OPENLINEAGE_DBT_SECRET_NAMES": "!*"}


def random_value(generator):
    return "".join(generator.choices(generator.choice(ALPHABETS), k=generator.randrange(12, 40)))


def random_name(generator):
    return "".join(generator.choices(string.ascii_uppercase, k=generator.randrange(3, 12)))


def sql_of(done, name):
    return end_of(done.events, name)["job"]["facets"]["sql"]["query"]


def edges(done):
    ends = [end_of(done.events, name) for name in ("accounts", "hashed", "noted")]
    return [(names(end["inputs"]), names(end["outputs"])) for end in ends], list(map(column_sources, ends[1:]))


def salted_project(root, shell, given):
    calls = [f"env_var('{name}')" for name in shell] + [f"var('{name}')" for name in given]
    hashes = ", ".join(f"md5(password || '{{{{ {call} }}}}') as h{index}" for index, call in enumerate(calls))
    hook = f"select '{{{{ {calls[1]} }}}}'"
    files = {
        "models/accounts.sql": "select 1 as account_id, 'a' as password, 'SKU-2024-000123-XL' as product_key",
        "models/hashed.sql": f"select {{{{ var('account_key') }}}}, password, {hashes}, "
        "account_id + {{ env_var('SHIFT') }} as shifted, 1 as n_{{ env_var('BUILD') }} "
        "from {{ ref('accounts') }} where product_key='SKU-2024-000123-XL'",
        "models/noted.sql": f"{{{{ config(meta={{'note': {calls[0]}}}, post_hook=\"{hook}\") }}}}"
        "select * from {{ ref('hashed') }}",
        "models/schema.yml": {
            "version": 2,
            "models": [{"name": "accounts", "columns": [{"name": "password", "data_tests": ["not_null"]}]}],
        },
    }
    target = {"type": "duckdb", "path": "tiny.duckdb", "database": "tiny", "password": "password"}
    space = Workspace(root, "v2").with_project(files, target, vars={"account_key": "account_id"})
    space.variables = {"BUILD": "7c1e9a3f5b"}
    return space


def answers(space, **variables):
    def ask(*words):
        done = space.run("catalog", *words, "--format", "csv", **variables)
        assert done.code == 0, done.stderr
        return [line.split(",")[:5] for line in done.stdout.splitlines()]

    assert space.run("catalog", "project", "add", "p", "--from", space.home / "archive", **variables).code == 0
    return ask("impact", "accounts.password"), ask("impact", "accounts.account_id")


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_no_private_value_is_stored_or_sent_and_lineage_is_the_same(tmp_path, seed):
    generator = random.Random(seed)
    shell = {name: random_value(generator) for name in NAMES + [random_name(generator) for _ in range(10)]}
    given = {random_name(generator).lower(): random_value(generator) for _ in range(5)}
    space, plain = (salted_project(tmp_path / name, shell, given) for name in ("masked", "plain"))
    shell["SHIFT"] = NUMERIC_SALT
    live = space.run("build", "--vars", json.dumps(given), **shell)
    unmasked = plain.run("build", "--vars", json.dumps(given), **shell, **UNMASKED)
    assert live.code == 0 and NUMERIC_SALT in sql_of(unmasked, "hashed")
    assert edges(live) == edges(unmasked)
    sql = sql_of(live, "hashed")
    assert sql.startswith("select account_id, password, md5(password || '*****') as h0")
    assert "account_id + '*****' as shifted, 1 as n_7c1e9a3f5b" in sql and "='SKU-2024-000123-XL'" in sql
    seen = json.dumps(live.events) + space.all_we_wrote()
    assert [value for value in (*shell.values(), *given.values()) if value in seen] == []


@pytest.mark.slow
def test_the_catalog_and_govern_judge_the_archive_as_they_judge_the_real_text(tmp_path):
    generator = random.Random(3)
    shell = {name: random_value(generator) for name in NAMES} | {"SALT_VALUE": "k3Yw8Qm1Zx7Lp0Vb5Tn2"}
    given = {"pin": "x7Kq92mP"}
    space, plain = (salted_project(tmp_path / name, shell, given) for name in ("masked", "plain"))
    shell["SHIFT"] = NUMERIC_SALT
    build = ["build", "--vars", json.dumps(given)]
    assert space.run(*build, **shell).code == plain.run(*build, **shell, **UNMASKED).code == 0
    impact = answers(space)
    assert impact == answers(plain, **UNMASKED) and any("breaks" in row and "hashed" in str(row) for row in impact[0])
    trace = space.run("catalog", "trace", "noted.shifted").stdout
    assert "accounts.account_id" in trace and "parse" not in trace

    def to_build(old, new, **variables):
        done = space.run("govern", "diff", old, new, "--format", "selector", **variables)
        assert done.code != 2, done.stderr
        return done.stdout

    def archived():
        return max(path for path in (space.home / "archive").rglob("dbt-ol.json")).parent

    first, unedited = archived(), to_build(".", ".", **shell)
    assert to_build(first, ".", **shell) == to_build("catalog:dev", ".", **shell) == unedited
    rotated = shell | {"SALT_VALUE": "p9Xc2Rt6Jd4Hs8Wq1Mz5"}
    space.run(*build, **rotated)
    assert "hashed" in to_build(first, ".", **rotated) and "hashed" in to_build(first, archived())

    # Without the values: first as the wrapper leaves the folder, then as plain dbt does.
    shown = space.run("send-events")
    assert "sql" not in end_of(shown.events, "hashed")["job"]["facets"]
    (space.target / "dbt-ol.json").unlink()
    replay = space.run("send-events")
    assert edges(replay) == edges(shown)
    shutil.copytree(space.target, tmp_path / "away")
    assert space.run("catalog", "project", "add", "away", "--from", tmp_path / "away", cwd=tmp_path).code == 0
    assert space.run("catalog", "export", "--project", "p", tmp_path / "site").code == 0
    site = "".join(path.read_text(errors="replace") for path in (tmp_path / "site").rglob("*") if path.is_file())
    seen = json.dumps(shown.events + replay.events) + space.all_we_wrote() + site
    assert [value for value in (*shell.values(), *rotated.values(), *given.values()) if value in seen] == []


def test_a_replay_of_plain_dbt_masks_what_an_unset_variable_may_have_given(tmp_path):
    files = {
        "models/a.sql": "select 'SKU-2024-000123-XL' as a, '{{ env_var('THING') }}' as b, '{{ env_var('DAY') }}' c"
    }
    space = Workspace(tmp_path, "v2").with_project(files)
    described = {"version": 2, "models": [{"name": "b", "description": "See ISO-3166-1."}]}
    space.write({"models/b.sql": "select '{{ var('thing') }}' as a", "models/b.yml": described})
    space.plain_dbt("run", "--vars", "thing: p9Xc2Rt6", THING="x7!Kq 92#mPz4", DAY="2024-01-05")
    replay = space.run("send-events")
    assert "See ISO-3166-1." in json.dumps(replay.events)
    assert sql_of(replay, "b") == "select '*****' as a"  # dbt Core v2 does not record --vars.
    assert sql_of(replay, "a") == "select 'SKU-2024-000123-XL' as a, '*****' as b, '2024-01-05' c"


@pytest.mark.slow
def test_a_replay_without_a_value_leaves_names_and_the_projects_own_text_alone(tmp_path):
    files = {
        "seeds/certs.csv": "day,q1w2e3\n2024-01-01,a\n",
        "macros/m.sql": "{% macro tenant() %}'{{ env_var('TENANT') }}'{% endmacro %}"
        "{% macro listed() %}{{ 'q1w' ~ '2e3' }}{% endmacro %}",
        "models/a.sql": "select strftime(day, '%Y') as y, {{ listed() }} from {{ ref('certs') }} "
        "where {{ tenant() }} <> 'SKU-2024-000123-XL' /* {{ env_var('NOTE') }} */ limit 123456",
    }
    space = Workspace(tmp_path, "v2").with_project(files)
    assert space.plain_dbt("build", TENANT="x7Kq92mP", NOTE="p9Xc2Rt6").code == 0
    expected = (
        'select strftime(day, \'%Y\') as y, q1w2e3 from "tiny"."main"."certs" '
        "where '*****' <> 'SKU-2024-000123-XL' /* ***** */ limit 123456"
    )
    assert sql_of(space.run("send-events"), "a") == expected
    away = shutil.copytree(space.target, tmp_path / "away")
    assert space.run("catalog", "project", "add", "p", "--from", away, cwd=tmp_path).code == 0
    for column, source in (("a.y", "certs.day"), ("a.q1w2e3", "certs.q1w2e3")):
        assert source in space.run("catalog", "trace", column).stdout
    assert "x7Kq92mP" not in space.all_we_wrote()


@pytest.mark.parametrize("name", ["x509cert", "strftime", "SHA256B64"])
def test_a_variable_may_give_the_name_of_a_column_or_function(name):
    secrets = ProjectSecrets({}, given_vars={"chosen": name})
    secrets.read_code([])
    assert secrets.sql(sql := f'select {name}, "{name}", {name}(a) from t') == sql


@pytest.mark.slow
def test_away_from_the_project_what_only_yaml_reads_is_masked_if_it_looks_random(tmp_path):
    shell = {"ONE": "x7Kq92mPz4Tb8Wd3", "TWO": "9f86d081884c7d659a2feaa0", "THREE": "k3Yw8Qm1-Zx7Lp0Vb5Tn2"}
    one, two, three = (f"{{{{ env_var('{name}') }}}}" for name in shell)
    link, described = "https://bi.example.com/d/1aB2cD3eF4gH5iJ6kL7m", "As in fct_q1_2024_v2_by_sku_l1_l2, ISO-3166-1."
    tested = {"name": "id", "data_tests": [{"not_null": {"config": {"where": f"'{two}' <> ''"}}}]}
    properties = {
        "models": [{"name": "a", "description": one, "columns": [tested]}, {"name": "c", "description": described}],
        "exposures": [
            {
                "name": "b",
                "type": "dashboard",
                "owner": {"name": "x"},
                "url": f"{link}?k={three}",
                "depends_on": ["ref('a')"],
            }
        ],
    }
    space = Workspace(tmp_path, "v2").with_project({"models/a.yml": properties})
    space.write(dict.fromkeys(("models/a.sql", "models/c.sql"), "select 1 as id"))
    assert space.plain_dbt("build", **shell).code == 0
    away = shutil.copytree(space.target, tmp_path / "away")
    replay = space.run("send-events", "--from", away, cwd=tmp_path, OPENLINEAGE_DBT_DATASET_NAMESPACE="db://x")
    assert space.run("catalog", "project", "add", "p", "--from", away, cwd=tmp_path).code == 0
    assert space.run("catalog", "export", tmp_path / "site").code == 0
    site = "".join(path.read_text() for path in (tmp_path / "site").rglob("*.html"))
    for seen in (json.dumps(replay.events), site):
        assert link in seen and described in seen
        assert [name for name, value in shell.items() if value in seen] == []


def test_a_released_record_still_withholds(tmp_path):
    space = Workspace(tmp_path, "v2").with_project({"models/a.sql": "select '{{ env_var('STRIPE_KEY') }}' as a"})
    space.run("run", STRIPE_KEY="k3Yw8Qm1Zx7Lp0Vb5Tn2")
    record = json.loads((space.target / "dbt-ol.json").read_text())
    places = {"model.tiny.a": {"sql": ["STRIPE_KEY"], "properties": [], "messages": ["STRIPE_KEY"]}}
    for use in (
        {"places": places, "is_complete": True},
        {"variables": ["DBT_ENV_SECRET_A"], "nodes": ["model.tiny.a"]},
    ):
        record["invocation"]["secret_use"] = use
        replay = space.write({"target/dbt-ol.json": record}).run("send-events")
        assert "sql" not in end_of(replay.events, "a")["job"]["facets"]


PLACES = [
    "md5(a || '@')", "a + @", "'x-@-y'", "$q$@$q$", "a /* @ */", "case when a = '@' then b end", "b in ('@', 'c')",
]  # fmt: skip


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(), st.sampled_from(PLACES), st.booleans())
def test_masked_sql_parses_and_reads_the_same_columns(seed, place, tagged):
    generator = random.Random(seed)
    name = random_name(generator) + generator.choice(["", "_PASSWORD"])
    value = str(generator.randrange(10**8, 10**18)) if "+" in place else random_value(generator).replace("$", "")
    secrets = ProjectSecrets({name: value})
    secrets.read_code([f"{{{{ env_var('{name}') }}}}"])
    sql = f"select {place.replace('@', value)} as c from t"
    masked = secrets.sql(sql, tagged=tagged)
    assert value not in masked
    before, after = (
        [c.name for c in sqlglot.parse_one(each, "postgres").find_all(exp.Column)] for each in (sql, masked)
    )
    assert before == after


@pytest.mark.parametrize(
    "value",
    ["prod", "us-east-1", "2024-01-05", "2024-01-05T10:30:00+00:00", "scheduled__2024-01-05T00:00:00+00:00", "25000",
     "20240105", "0.05", "/home/runner/work/shop/shop", "s3://acme-lake-123456789012/raw/", "dbt_pr_1234", "v2",
     "America/New_York", "orderLineItems", "status != 'returned' and amount > 100", "'US','CA'", "a,b,c", "true",
     "01/31/2024", "23:59:59", "%Y-%m-%d", "data/2024/*.csv", "subscriptions", "/tmp/3f2b8c1e-9d4a-4e6f-a1b2/out"],
)  # fmt: skip
def test_a_harmless_value(value):
    assert private_parts(value) == set()


@pytest.mark.parametrize(
    "value",
    ["483920", "x7Kq92", "Summer!2024", "ada@example.com", "123-45-6789", "/x9Qk+Tz7/b2==", "qzkxjvwpth", "a1b2c3d4",
     "https://hooks.example.com/T0/k3Yw8Qm1", "postgres://me:x7Kq92@db/crm", "3f2b8c1e-9d4a-4e6f-a1b2-c3d4e5f6a7b8",
     "vokuhgiwemab"],
)  # fmt: skip
def test_a_private_value(value):
    assert value in private_parts(value)


@pytest.mark.parametrize("path", ["s3://lake/@/raw", "sftp://@@files.example.com/in", "/Abc/@"])
def test_of_a_path_only_a_random_part_is_private(path):
    key = "k3Yw8Qm1Zx7Lp0Vb5Tn2"
    assert private_parts(path.replace("@", key, 1)) == {key}


def test_few_runs_of_random_letters_pass_for_words():
    generator = random.Random(1)
    values = ["".join(generator.choices(string.ascii_lowercase, k=12)) for _ in range(1000)]
    assert sum(not private_parts(value) for value in values) < 40


def masked_literal(name, value, written=None):
    secrets = ProjectSecrets({name: value})
    secrets.read_code([f"{{{{ env_var('{name}') }}}}"])
    return secrets.sql(f"'{written or value}'")


@pytest.mark.parametrize("name", [*NAMES[:5], "DB_PASS_PROD", "PEPPER_V2", "PGPASS", "PASS", "DB_PWD_STG_2"])
@pytest.mark.parametrize("value", ["pineapple", "4821", "correct-horse-battery"])
def test_a_plain_value_is_private_under_each_variant_of_a_credentials_name(name, value):
    assert masked_literal(name, value) == "'*****'"


@pytest.mark.parametrize("name", ["CACHE_BYPASS", "PASS_THROUGH_V2", "SECRET_NAME_PROD", "SALT_COLUMN_V2"])
def test_a_plain_value_is_kept_under_the_name_of_a_setting(name):
    assert masked_literal(name, "pineapple") == "'pineapple'"


@pytest.mark.parametrize("value", ["3f2b8c1e-9d4a-4e6f-a1b2-c3d4e5f6a7b8", "4111 1111 1111 1111"])
def test_a_value_is_found_without_its_separators(value):
    assert masked_literal("THING", value, value.replace("-", "").replace(" ", "")) == "'*****'"


def test_a_number_is_found_without_its_leading_zeros():
    assert masked_literal("THING", "0083920174", "83920174") == "'*****'"


def test_the_keys_of_a_mapping_are_from_outside_too():
    assert masked_literal("TIERS", '{"ada@example.com": "gold"}', "ada@example.com") == "'*****'"
    secrets = ProjectSecrets({}, given_vars={"tiers": [{"cus_N8x2Lk9Q": "gold"}]})
    secrets.read_code([])
    assert secrets.sql("when 'cus_N8x2Lk9Q' then 'gold'") == "when '*****' then 'gold'"


def test_among_many_literals_only_the_one_that_the_code_lacks_is_private():
    typed = [f"SKU-2024-{number:06}-XL" for number in range(200)]
    secrets = ProjectSecrets({})
    secrets.read_code_of_replay(f"select '{each}'" for each in typed)
    secrets.add_outside("", [*typed, '{"x7Kq92mP": "gold"}'])
    assert secrets.text(" ".join([*typed, "x7Kq92mP"])).split() == [*typed, "*****"]


def test_of_a_piece_of_sql_only_the_odd_value_is_private():
    secrets = ProjectSecrets({}, given_vars={"only": "tenant = 'x7Kq92' and id > 5"})
    secrets.read_code([])
    assert secrets.sql("select 1 where tenant = 'x7Kq92' and id > 5") == "select 1 where tenant = '*****' and id > 5"


@pytest.mark.parametrize(
    ("adapter", "sql", "masked"),
    [
        ("postgres", """select pin, "pin", t.pin, 'pin' -- pin""", """select pin, "pin", t.pin, '*****' -- *****"""),
        ("bigquery", 'select pin, `pin`, "pin"', 'select pin, `pin`, "*****"'),
        ("snowflake", "select 1 from db.k3Yw8Qm1.t", 'select 1 from db."*****".t'),
    ],
)
def test_a_mask_suits_its_place_in_sql(adapter, sql, masked):
    assert Secrets(["pin", "k3Yw8Qm1"], adapter=adapter).sql(sql) == masked


def test_a_tag_tells_values_apart_and_owes_nothing_to_a_guessable_one():
    def stored(**env):
        return ProjectSecrets(env).sql(f"'{next(iter(env.values()))}'", tagged=True)

    assert stored(A_SALT="Summer-2024") == stored(A_SALT="Winter-1999") != stored(B_SALT="Summer-2024")
    assert stored(A_SALT="k3Yw8Qm1Zx7Lp0Vb5Tn2") != stored(A_SALT="p9Xc2Rt6Jd4Hs8Wq1Mz5")
