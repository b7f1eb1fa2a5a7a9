"""Credentials in plain variables and vars reach nothing that we send or store, and harmless values spoil nothing."""

import base64
import itertools
import json
import random
import re
import string

import pytest

from dbtol.secrets.origins import ProjectSecrets
from dbtol.secrets.values import credentials_by_form
from tests.support.events import end_of
from tests.support.programs import free_port
from tests.support.workspace import Workspace

MARK = "Zq9"
# What a project may do to a value. `@` is the Jinja that gives it.
ESCAPINGS = [
    "@",
    """@ | replace("'", "''")""",
    """@ | replace('\\\\', '\\\\\\\\') | replace("'", "\\\\'")""",
    "tojson(@)",
    "@ | urlencode",
    "@ | upper",
    "@ | lower",
]
CHANNELS = {
    "CRM_PASSWORD": "env_var('CRM_PASSWORD')",  # the shell
    "AWS_SECRET_ACCESS_KEY": "env_var('AWS_SECRET_ACCESS_KEY')",
    "VAULT_TOKEN": "env_var('VAULT_TOKEN')",  # .env, where dbt reads it
    "PARTNER_PIN": "env_var('PARTNER_PIN')",  # named by the setting
    "api_token": "var('api_token')",  # --vars
    "client_secret": "var('client_secret')",  # dbt_project.yml
    "password": "var('crm').password",  # inside a var
}


def marked_secret(generator, letters):
    """Each piece that an escaping leaves whole has the mark."""
    pieces = [MARK + "".join(generator.choices(string.ascii_letters + string.digits, k=7)) for _ in range(3)]
    return "".join(piece + generator.choice(letters) for piece in pieces) + MARK


def project_with_every_use(generator):
    files, described = {}, []
    for index, channel in enumerate(CHANNELS.values()):
        literals = [f"$q${{{{ {escaping.replace('@', channel)} }}}}$q$" for escaping in ESCAPINGS]
        literal, other = generator.sample(literals, 2)
        padding = "x" * generator.randrange(20, 70)  # So that the database cuts its excerpt inside the secret.
        hook = f"select nope, '{padding}', $q${{{{ {channel} }}}}$q$"
        files |= {
            f"macros/m{index}.sql": f"{{% macro m{index}() %}}{other}{{% endmacro %}}",
            f"models/all{index}.sql": f"select word || {' || '.join(literals)} as word from {{{{ ref('base') }}}}",
            f"models/inner{index}.sql": f"{{{{ config(materialized='ephemeral') }}}} select {{{{ m{index}() }}}} as a",
            f"models/outer{index}.sql": f"select a from {{{{ ref('inner{index}') }}}}",
            f"models/broken{index}.sql": f"select nope, '{padding}', {literal} as a",
            f"models/hooked{index}.sql": f'{{{{ config(post_hook="{hook}") }}}} select 1 as id',
            f"models/configured{index}.sql": f"{{{{ config(meta={{'note': {channel}}}) }}}} select 1 as id",
            f"models/described{index}.sql": "select 1 as id",
            f"tests/checked{index}.sql": f"select 1 as id where {literal} = ''",
        }
        described.append({"name": f"described{index}", "description": f"Loaded with {{{{ {channel} }}}}"})
    dsn = "select '{{ env_var('DATABASE_URL') }}' as a"  # a credential by its form alone
    yaml = {"version": 2, "models": described}
    return files | {"models/base.sql": "select 'a' as word", "models/dsn.sql": dsn, "models/schema.yml": yaml}


def assert_no_mark(space, *runs):
    everything = space.all_we_wrote() + "".join(json.dumps(done.events) for done in runs)
    everything += "".join(line for done in runs for line in done.stderr.splitlines() if line.startswith("dbt-ol"))
    # The trace cache has hashes in base64, and one of them spells the mark by chance.
    everything = re.sub(r'"[A-Za-z\d+/]{22}=="', "", everything)
    assert re.findall(rf"(?i).{{0,80}}{MARK}.{{0,20}}", everything) == []


@pytest.mark.parametrize(("dbt", "seed"), [("v1", 1), ("v2", 2), ("postgres", 3)])
@pytest.mark.slow
def test_a_marked_secret_goes_through_every_channel_and_escaping(tmp_path, request, dbt, seed):
    generator = random.Random(seed)
    values = {name: marked_secret(generator, "'\"\\ é&<%/+=\n") for name in CHANNELS}
    values["VAULT_TOKEN"] = marked_secret(generator, "é&%/+=")
    target = None
    if dbt == "postgres":
        server = request.getfixturevalue("postgres")
        server.create_database("credentials")
        target = {"type": "postgres", "host": "127.0.0.1", "port": server.port, "dbname": "credentials", "schema": "s"}
        target |= {"user": server.user, "password": server.password}
    space = Workspace(tmp_path, "v2" if dbt == "v2" else "v1")
    space.with_project(project_with_every_use(generator), target, vars={"client_secret": values["client_secret"]})
    space.variables = {"OPENLINEAGE_DBT_SECRET_NAMES": "partner_*", "OPENLINEAGE_DBT_LOGGING": "debug"}
    shell = {name: value for name, value in values.items() if name.isupper()}
    shell["DATABASE_URL"] = f"postgresql://me:{marked_secret(generator, '-_')}@crm/db"
    if dbt == "v2":
        space.write({".env": f"VAULT_TOKEN='{shell.pop('VAULT_TOKEN')}'\n"})
    variables = json.dumps({"api_token": values["api_token"], "crm": {"password": values["password"], "user": "me"}})

    live = space.run("build", "--vars", variables, OPENLINEAGE_DBT_SQL_EVENTS="true", **shell)
    assert MARK in (space.target / "manifest.json").read_text()
    for index in range(len(CHANNELS)):
        end = end_of(live.events, f"all{index}")
        assert end["job"]["facets"]["sql"]["query"].count("*****") >= len(ESCAPINGS)
        assert end["outputs"][0]["facets"]["columnLineage"]["fields"]["word"]["inputFields"][0]["field"] == "word"
        assert "nope" in end_of(live.events, f"hooked{index}")["run"]["facets"]["errorMessage"]["message"]
    with_values = space.run("send-events", "--vars", variables, **shell)
    assert "*****" in end_of(with_values.events, "all0")["job"]["facets"]["sql"]["query"]
    archived = space.run("send-events", "--from", space.home / "archive")
    assert "*****" in end_of(archived.events, "all0")["job"]["facets"]["sql"]["query"]
    runs = [live, with_values, archived]

    # The variables are unset, and then have other values. First with dbt-ol.json, then as plain dbt leaves the folder.
    (space.project / ".env").unlink(missing_ok=True)
    nowhere = {"OPENLINEAGE__TRANSPORT": None, "OPENLINEAGE_URL": f"http://127.0.0.1:{free_port()}"}
    assert space.run("send-events", OPENLINEAGE_DBT_STALL_TIMEOUT=0.1, **nowhere).code == 1  # fills the outbox
    for name in ("wrapped", "plain"):
        for changed in ({}, dict.fromkeys(shell, "another-value-1")):
            runs.append(replay := space.run("send-events", **changed))
            assert "sql" not in end_of(replay.events, "all0")["job"]["facets"]
            assert "sql" in end_of(replay.events, "base")["job"]["facets"]
        runs.append(space.run("catalog", "project", "add", name, "--from", "target"))
        assert runs[-1].code == 0, runs[-1].stderr
        assert_no_mark(space, *runs)
        (space.target / "dbt-ol.json").unlink(missing_ok=True)


@pytest.mark.slow
def test_harmless_values_spoil_nothing_and_a_weak_password_is_masked_where_it_is_used(workspace):
    files = {
        "models/admin.sql": "select 1 as order_id, 'a' as role, 2 as tokens",
        "models/report.sql": "select {{ var('unique_key') }}, role = 'admin' as is_admin, "
        "{{ var('token_column') }} * {{ var('max_token') }} as cost from {{ ref('admin') }}",
        "models/crm.sql": """{{ config(options={'login': env_var('CRM_PASSWORD')}) }}
            select '{{ env_var("CRM_PASSWORD") }}' as a""",
    }
    variables = json.dumps({"unique_key": "order_id", "token_column": "tokens", "max_token": 1000})
    shell = {"GRAFANA_PASSWORD": "admin", "AIRFLOW_SECRET": "order_id", "CRM_PASSWORD": "swordfish"}
    shell |= {"SMTP_PASSWORD": "Report", "LDAP_PASSWORD": "Is_Admin"}
    done = workspace.with_project(files).run("run", "--vars", variables, **shell)
    report = end_of(done.events, "report")
    assert "*****" not in json.dumps(report)
    fields = report["outputs"][0]["facets"]["columnLineage"]["fields"]
    assert fields["is_admin"]["transformationDescription"] == "role = 'admin'"
    assert "swordfish" not in json.dumps(done.events) + workspace.all_we_wrote()
    (workspace.target / "dbt-ol.json").unlink()
    assert end_of(workspace.run("send-events").events, "report")["job"] == report["job"]


def test_an_error_names_no_word_of_a_password_that_breaks_the_sql(workspace):
    files = {
        "models/quoted.sql": "select 1 + '{{ env_var('CRM_PASSWORD') }}' + 1 as a",
        "models/bare.sql": "select {{ env_var('API_TOKEN') }} as a",
    }
    workspace.dbt = "v2"
    done = workspace.with_project(files).run("run", CRM_PASSWORD=f"it'+1 a {MARK}x'y", API_TOKEN=f"{MARK}y-2024")
    for name in ("quoted", "bare"):
        assert '"*****"' in end_of(done.events, name)["run"]["facets"]["errorMessage"]["message"]
    # The new value shares that word with the old, which is no proof that we can mask the old.
    replay = workspace.run("send-events", API_TOKEN=f"{MARK}y-2025")
    assert "sql" not in end_of(replay.events, "bare")["job"]["facets"]
    assert_no_mark(workspace, done, replay)


def test_a_replay_of_plain_dbt_withholds_what_a_built_or_ambiguous_name_or_a_package_gave(tmp_path):
    described = {"version": 2, "models": [{"name": "theirs", "description": "With {{ env_var('CRM_TOKEN') }}"}]}
    files = {
        "models/built.sql": "select '{{ env_var('crm' | upper ~ '_PASSWORD') }}' as a",
        "models/random.sql": "select '{{ env_var('STRIPE_KEY') }}' as a",
        "models/sorted.sql": "select 1 as {{ env_var('SORT_KEY') }}, 2 as {{ env_var('OTHER_KEY', 'b') }}",
        "packages.yml": {"packages": [{"local": "crm"}]},
        "crm/dbt_project.yml": {"name": "crm", "version": "1.0.0"},
        "crm/models/theirs.sql": "select 1 as a",
        "crm/models/schema.yml": described,
    }
    space = Workspace(tmp_path, "v2").with_project(files)
    space.variables = {"SORT_KEY": "a"}
    shell = {"CRM_PASSWORD": "swordfish", "STRIPE_KEY": MARK + RANDOM, "CRM_TOKEN": f"{MARK}-token"}
    live = space.run("run", **shell)
    (space.target / "dbt-ol.json").unlink()
    replay = space.run("send-events")
    assert end_of(replay.events, "sorted")["job"]["facets"]["sql"]["query"] == "select 1 as a, 2 as b"
    assert "swordfish" not in json.dumps(live.events + replay.events) + space.all_we_wrote()
    assert_no_mark(space, live, replay)


def test_many_secrets_are_found_at_every_offset():
    generator = random.Random(4)
    values = [marked_secret(generator, "é'")[: generator.randrange(6, 30)] for _ in range(40)]
    secrets = ProjectSecrets({f"PASSWORD{index}": value for index, value in enumerate(values)})
    for value, before, after in itertools.product(values, range(5), range(4)):
        text = " " * before + value + " " * after
        assert secrets.text(text).strip() == "*****"
        assert json.loads(secrets.event(json.dumps(text).encode())).strip() == "*****"


RANDOM = "k3Yw8Qm1Zx7Lp0Vb5Tn2"


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("PGPASSWORD", "Summer-2024", None),
        ("DB_PASSWORD_PROD", "Summer-2024", None),
        ("clientSecret", "Summer-2024", None),
        ("SMTP_PASS", "Summer-2024", None),
        ("HASH_SALT", "Summer-2024", None),
        ("AWS_ACCESS_KEY_ID", "Summer-2024", None),
        ("STRIPE_KEY", RANDOM, None),
        ("CI_THING", f"ghp_{RANDOM}", None),
        ("CRM", "Server=crm;User Id=me;Password=Summer-2024;", "Summer-2024"),
        ("BLOBS", "AccountName=shop;AccountKey=c2hvcnQ=;EndpointSuffix=core.windows.net", "c2hvcnQ="),
        ("BLOBS", "AccountKey=Summer24;AccountName=shop", "Summer24"),
        ("BLOBS", "AccountKey=c2hvcnQ=", "c2hvcnQ="),
        ("BUS", "Endpoint=sb://bus/; SharedAccessKeyName=shop-1234; SharedAccessKey=Summer-2024", "Summer-2024"),
        ("COPY_WITH", "aws_access_key_id=A1;aws_secret_access_key=Summer-2024", "Summer-2024"),
        ("FEED", "https://example.com/feed?page=1&access_token=Summer-2024", "Summer-2024"),
        ("FEED", "https://example.com/feed?sv=2024&sig=Summer-2024", "Summer-2024"),
        ("CRM", "Server=crm;Password=Summer of 69;Encrypt=yes", "Summer of 69"),
        ("CRM", "Driver={SQL};PWD={Summer;2024}", "Summer;2024"),
        ("CRM", 'Server=crm;Password="Summer;2024"', "Summer;2024"),
        ("CRM", "host=crm sslpassword=Summer-2024", "Summer-2024"),
        ("ERP", "jdbc:oracle:thin:me/Summer-2024@erp:1521/db", "Summer-2024"),
        ("SHOP_DSN", "me:Summer-2024@tcp(shop:3306)/db", "Summer-2024"),
        ("EXPORT_URL", f"https://a.blob.core.windows.net/c?sv=2024&sig={RANDOM}", RANDOM),
        ("ALERTS", f"https://hooks.slack.com/services/T0/B0/{RANDOM}", f"T0/B0/{RANDOM}"),
        ("ACCOUNT", json.dumps({"private_key": RANDOM, "project_id": "shop-1234"}), RANDOM),
    ],
)
def test_a_credential_by_its_name_or_its_form(name, value, secret):
    secrets = ProjectSecrets({})
    secrets.add_vars({name: value})
    assert secrets.text(f"select '{secret or value}', 'shop-1234'") == "select '*****', 'shop-1234'"


@pytest.mark.parametrize(
    "token",
    [f"{start}{RANDOM}" for start in "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxb- sk- dbtc_ dbtu_".split()]
    + [f"sk_live_{RANDOM}", f"rk_test_{RANDOM}", f"Bearer {RANDOM}", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"]
    + ["AKIA" + "Q" * 16, "ASIA" + "Q" * 16, "AIza" + "q" * 35, "dapi" + "a" * 32],
)
def test_each_kind_of_token_is_known_on_sight(token):
    assert token.removeprefix("Bearer ") in dict(credentials_by_form(f"select '{token}'"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PWD", "/home/me/shop2024/project"),
        ("PRIVATE_KEY_PATH", "/keys/dbt.p8"),
        ("TOKEN_URL", "https://example.com/oauth2"),
        ("SECRETS_BACKEND", "Vault-2"),
        ("partition_key", "order_date_2024_utc"),
        ("stripe__using_token", "Maybe-1"),
        ("orders_pass_through_columns", "Column-1"),
        ("join_on", "a.token=b.token_id"),
        ("join_on", "AccountKey=b.AccountKey"),
        ("only", "AccountKey=12345"),
        ("only", "a=1 and api_key=other_key;"),
        ("FEED", "https://example.com/feed?sort_key=Name-1&key=Name-2"),
        ("pattern", "%://%:%@%"),
        ("login", "'host=crm password=' || pw || ' dbname=crm'"),
        ("SHOW_PASSWORD", "false"),
    ],
)
def test_a_var_of_the_project_that_is_no_credential(name, value):
    secrets = ProjectSecrets({})
    secrets.add_vars({name: value})
    assert secrets.is_empty


def test_the_setting_also_exempts_a_name():
    assert ProjectSecrets({"BASE_TOKEN": "USDC-2", "OPENLINEAGE_DBT_SECRET_NAMES": "*_pin, !base_token"}).is_empty


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_password_inside_a_basic_authorization_header(user):
    header = base64.b64encode(f"{user}:{RANDOM}".encode()).decode()
    assert len(ProjectSecrets({"CRM_PASSWORD": RANDOM}).text(header).replace("*****", "")) <= 12


@pytest.mark.parametrize(
    "piece", ["token", "://a:", "eyJaaaaaaaa-", "sk-", "key='", ";pwd=a ", "pwd={", "a_", "a1", "PRIVATE KEY----- "]
)
def test_a_long_value_is_no_trouble(piece):
    """A pattern that took quadratic time would run for minutes."""
    env = {"NOTES_KEY": piece * (500_000 // len(piece)) + "!", "CRM_PASSWORD": RANDOM}
    assert ProjectSecrets(env).text(f"{RANDOM} {'...' * 10_000}").startswith("***** ")
