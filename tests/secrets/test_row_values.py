"""An error's message keeps its meaning, and loses the values of rows and vars."""

import ast
import json
import re

import duckdb
import psycopg
import pytest

from dbtol.secrets.errors import ErrorMasker
from tests.secrets.provoked_errors import PRIVATE, STATEMENTS, VALUES, set_up
from tests.support.events import end_of
from tests.support.workspace import Workspace

PROJECT = "people keyed checked email amount orders id value cast nope me db shop tabel REGION"
mask = ErrorMasker(lambda: [PROJECT]).mask

# Made of parts, so that it is in no SQL. It has a line break, both quotes and a bracket.
VALUE = "'Zq' || '9a' || chr(10) || chr(39) || chr(34) || ') Zq' || '9b'"
ROWS = f"{{{{ config(materialized='table') }}}} select {VALUE} as word union all select {VALUE}"
SEED_TYPES = {"tiny": {"bad": {"+column_types": {"id": "integer"}}}}
BROKEN = {
    "models/words.sql": ROWS,
    "models/casting.sql": "{{ config(materialized='table') }} select word::int as n from {{ ref('words') }}",
    "models/twice.sql": "{{ config(materialized='table', post_hook='create unique index once on {{ this }} (word)') }}"
    " select * from {{ ref('words') }}",
    "models/listing.sql": "{{ config(materialized='table') }} select word::int[] as n from {{ ref('words') }}",
    "models/matching.sql": "{{ config(materialized='table') }} select 'a' ~ word as n from {{ ref('words') }}",
    "models/unset.sql": "select {% if execute %}{{ var('nope') }}{% endif %} 1 as id",
    "seeds/bad.csv": 'id,email\n1,a\nZq9c,"Zq9d\nZq9e"\n',
}
VARS = json.dumps({"region": "Zq9f", "nested": {"a": "}\nZq9g"}})


def messages_with_no_value_kept(space, *names):
    live = space.run("build", "--vars", VARS)
    replay = space.run("send-events")
    assert space.run("catalog", "project", "add", "p", "--from", "target").code == 0
    assert not re.search("Zq9|zq9a", json.dumps(live.events + replay.events) + space.all_we_wrote())
    return [end_of(live.events, name)["run"]["facets"]["errorMessage"]["message"] for name in names]


@pytest.mark.slow
@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_duckdb(tmp_path, dbt):
    space = Workspace(tmp_path, dbt).with_project(BROKEN, seeds=SEED_TYPES)
    cast, seed, unset, listing = messages_with_no_value_kept(space, "casting", "bad", "unset", "listing")
    assert "can't be cast to the destination type INTEGER[]" in listing
    assert "Could not convert string" in cast and "to INT32" in cast
    assert "CSV Error on Line: 3\n  Original Line: *****" in seed
    assert """column "id". Could not convert string "*****" to 'INTEGER'""" in seed
    assert "Required var 'nope' not found" in unset


@pytest.mark.slow
def test_postgres(workspace, postgres):
    postgres.create_database("row_values")
    target = {"type": "postgres", "host": "127.0.0.1", "port": postgres.port, "dbname": "row_values", "schema": "s"}
    check = "{{ config(materialized='table', post_hook=['alter table {{ this }} add check (word is null) not valid', "
    check += "'update {{ this }} set word = word']) }} select * from {{ ref('words') }}"
    source = {"name": "s", "loaded_at_field": "word::date", "tables": [{"name": "words"}]}
    source["freshness"] = {"warn_after": {"count": 1, "period": "day"}}
    files = BROKEN | {"models/checked.sql": check, "models/s.yml": {"version": 2, "sources": [source]}}
    formulas = {"xml": "('<a>' || word)::xml", "query": "to_tsquery(word)", "lookup": "left(word, 4)::regclass::text"}
    for name, formula in (formulas | {"missing": "'nowhere'::text::regclass::text"}).items():
        files[f"models/{name}.sql"] = BROKEN["models/casting.sql"].replace("word::int", formula)
    space = workspace.with_project(files, target | {"user": "postgres", "password": "postgres"}, seeds=SEED_TYPES)
    names = ("casting", "twice", "checked", "bad", "lookup", "missing")
    cast, key, row, seed, lookup, missing = messages_with_no_value_kept(space, *names)
    assert 'relation "*****" does not exist' in lookup and 'relation "nowhere" does not exist' in missing
    assert 'invalid input syntax for type integer: "*****' in cast
    assert 'unique index "once"' in key and "Key (word)=(*****" in key
    assert "violates check constraint" in row and "Failing row contains (*****" in row
    assert 'invalid input syntax for type integer: "*****"' in seed
    assert "Zq9" in space.run("source", "freshness").stdout
    assert "Zq9" not in space.all_we_wrote()


@pytest.mark.slow
def test_no_cast_or_lookup_of_postgres_quotes_a_row(postgres):
    calls = ["nextval(w)", "current_setting(w)", "parse_ident(w)", "decode('', w)", "to_ascii('a', w::name)"]
    calls += ["has_table_privilege('t', w)", "has_column_privilege('t', w, 'select')", "is_normalized('a', w)"]
    calls += ["has_database_privilege(w, 'connect')", "query_to_xml(w, true, true, '')", "ts_stat(w)"]
    quoting = 0
    with psycopg.connect(postgres.create_database(), autocommit=True) as connection:
        connection.execute("create table t (w text)")
        types = connection.execute("select format_type(oid, null) from pg_type where typtype in ('b', 'r', 'm')")
        formulas = calls + [f"w::{name}" for (name,) in types]
        for value in ("Zq9", "Zq9.Zq9", "Zq9 Zq9(", '"Zq9"" does not exist\nZq9"', "select Zq9"):
            connection.execute("truncate t")
            connection.execute("insert into t values (%s)", [value])
            for formula in formulas:
                try:
                    connection.execute(f"select {formula} from t")
                except psycopg.Error as error:
                    quoting += "zq9" in str(error).lower()
                    assert "zq9" not in mask(str(error), f"select {formula} from t").lower(), formula
    assert quoting > 500


def assert_safe_and_telling(engine, errors):
    """`errors` are a statement and its error each."""
    assert sum(bool(re.search(PRIVATE, error)) for _, error in errors) >= 20
    masked = {(sql, mask(error, sql)) for sql, error in errors}
    assert [each for each in masked if re.search(PRIVATE, each[1])] == []
    for sql, words in NEEDED[engine].items():
        assert all(words in error for each, error in masked if sql in each), sql
        assert any(sql in each for each, _ in masked), sql


NEEDED = {
    "duckdb": {
        "cast(w as integer)": "to INT32 when casting from source column w",
        "n * n * n": "Overflow in multiplication of INT64",
        "select nope from": 'Referenced column "nope" not found',
        "json_extract": "JSON path error near '*****",
        "into checked": 'CHECK constraint failed on table "checked"',
    },
    "postgres": {
        "cast(w as integer)": 'invalid input syntax for type integer: "*****"',
        "select null": 'null value in column "email" of relation "keyed" violates not-null constraint',
        "union all": 'violates unique constraint "keyed_pkey"\nDETAIL:  Key (email)=(*****',
        "w = n": "operator does not exist: character varying = bigint",
    },
    "trino": {
        "array[1])[w]": "Key not present in map: *****",
        "select nope from": "line 1:8: Column 'nope' cannot be resolved",
        "n * n * n": 'name=NUMERIC_VALUE_OUT_OF_RANGE, message="bigint multiplication overflow: *****',
    },
    "spark": {
        "url_decode": "[CANNOT_DECODE_URL]",
        "cast(w as integer)": 'of the type "STRING" cannot be cast to "INT" because it is malformed',
        "select nope from": "with name `nope` cannot be resolved",
    },
}


def errors_of(engine, execute):
    execute("create table keyed (email varchar primary key)")
    execute("create table checked (email varchar, amount bigint check (amount < 0))")
    for value in VALUES:
        for sql in set_up(engine, value):
            execute(sql)
        for sql in STATEMENTS[engine]:
            try:
                execute(sql)
            except (duckdb.Error, psycopg.Error) as error:
                yield sql, str(error)


def test_errors_provoked_in_duckdb():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        assert_safe_and_telling("duckdb", list(errors_of("duckdb", lambda sql: connection.execute(sql).fetchall())))


@pytest.mark.slow
def test_errors_provoked_in_postgres(postgres):
    with psycopg.connect(postgres.create_database(), autocommit=True) as connection:
        assert_safe_and_telling("postgres", list(errors_of("postgres", connection.execute)))


def errors_in(engine, name):
    first = ["create schema if not exists row_values", "use memory.row_values"] if name == "trino" else []
    statements = [sql for value in VALUES[::2] for sql in (*first, *set_up(name, value), *STATEMENTS[name])]
    for sql, answer in zip(statements, engine.ask(*statements), strict=True):
        if error := answer.get("error"):
            # dbt-spark takes this one field of the server's answer.
            field = re.search(r"errorMessage=(['\"].*['\"])\)", error)
            yield sql, ast.literal_eval(field[1]) if field else error


@pytest.mark.slow
@pytest.mark.parametrize("name", ["trino", "spark"])
def test_errors_provoked_in_trino_and_spark(engines, name):
    assert_safe_and_telling(name, list(errors_in(engines(name), name)))


# Engines that cannot run here. `@` stands for the value.
@pytest.mark.parametrize("value", [*VALUES, "4111111111", "2024-01-05"])
@pytest.mark.parametrize(
    "message",
    [
        "100038 (22018): Numeric value '@' is not recognized",  # Snowflake
        "100078 (22000): String '@' is too long and would be truncated",
        "100071 (22000): Failed to cast variant value @ to FIXED",
        "Duplicate row detected during DML action\nRow Values: [@]",
        "Bad int64 value: @",  # BigQuery
        "Invalid date: '@'",
        "Invalid time zone: @",
        "Invalid input: syntax error while parsing value - invalid literal; last read: '@'",
        "Input number: @ cannot round-trip through string representation",
        "[DELTA_VIOLATE_CONSTRAINT_WITH_VALUES] CHECK constraint violated by row with values:\n - email : @",
        "Invalid digit, Value '@', Pos 0, Type: Integer",  # Redshift
        """('22018', "[SQL Server]Conversion failed when converting the varchar value '@' to data type int.")""",
        "Cannot insert duplicate key in object 'shop.orders'. The duplicate key value is (@)",
        "Code: 6. DB::Exception: Cannot parse string '@' as Int32: syntax error at begin of string.",  # ClickHouse
        "1062 (23000): Duplicate entry '@' for key",  # MySQL
        "Python model failed:\ninvalid literal for int() with base: '@'",
    ],
)
def test_only_the_value_goes(message, value):
    framed = f"Database Error in model m (models/m.sql)\n  {message}\n  compiled code at target/run/m.sql"
    masked = mask(framed.replace("@", value))
    before, after = framed.split("@")
    assert masked.startswith(before) and masked.endswith(after) and not re.search(f"{PRIVATE}|2024", masked)


@pytest.mark.parametrize(
    "message",
    [
        'Binder Error: Referenced column "nope" not found in FROM clause!\nCandidate bindings: "value", "cast"',
        "000904 (42000): SQL compilation error: error line 1 at position 7\ninvalid identifier 'VALUE'",
        "Compilation Error in model m (models/m.sql)\n  Invalid value 'tabel' for materialized",
        'connection to server at "db", port 5432 failed: FATAL:  password authentication failed for user "me"',
        'relation "shop.orders__dbt_tmp" does not exist',
        "Parsing Error\n  Env var required but not provided: 'REGION'",
        "400 Unrecognized name: nope; Did you mean id? at [3:8]",
        "Resources exceeded during query execution: The query could not be executed in the allotted memory.",
        "003001 (42501): SQL access control error:\nInsufficient privileges to operate on schema 'SHOP'",
    ],
)
def test_an_error_about_names_stays_whole(message):
    assert mask(message) == message


def test_a_quoted_phrase_is_not_safe_for_being_made_of_the_projects_words():
    masker = ErrorMasker(lambda: ["description: The heart of our reports. A failure here pages Mary Smith."])
    message = "Could not convert 'heart failure' or 'Mary Smith' in \"Order Date\" to 'double precision'"
    masked = masker.mask(message, 'select "Order Date"')
    assert masked == "Could not convert '*****' or '*****' in \"Order Date\" to 'double precision'"


@pytest.mark.parametrize("piece", ["Key (", '"', "' ", "a.", "Aa", "\n ", "***** a ", " ", "a", ": a"])
def test_a_long_message_is_no_trouble(piece):
    masked = mask(f"invalid value Zq9 {piece * (1_000_000 // len(piece))} Zq9")
    assert masked.startswith("invalid value") and "Zq9" not in masked
