"""An error's message keeps its meaning, and loses the values of rows and vars."""

import json
import re

import psycopg
import pytest

from dbtol.secrets.errors import ErrorMasker
from tests.support.events import end_of
from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow
without_row_values = ErrorMasker().mask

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


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_duckdb(tmp_path, dbt):
    space = Workspace(tmp_path, dbt).with_project(BROKEN, seeds=SEED_TYPES)
    cast, seed, unset, listing = messages_with_no_value_kept(space, "casting", "bad", "unset", "listing")
    assert "with value '*****' can't be cast" in listing
    assert "Could not convert string '*****' to INT32" in cast
    assert "CSV Error on Line: 3\n  Original Line: *****\n" in seed
    assert """column "id". Could not convert string "*****" to 'INTEGER'""" in seed
    assert "Required var 'nope' not found" in unset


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
    assert 'invalid input syntax for type integer: "*****"' in cast
    assert 'unique index "once"' in key and "Key (word)=***** is duplicated." in key
    assert "violates check constraint" in row and "Failing row contains *****\n  compiled code at" in row
    assert 'invalid input syntax for type integer: "*****"' in seed
    assert "Zq9" in space.run("source", "freshness").stdout
    assert "Zq9" not in space.all_we_wrote()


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
                    assert "zq9" not in without_row_values(str(error), f"select {formula} from t").lower(), formula
    assert quoting > 500


def test_a_huge_error_goes_through_the_command(workspace):
    """In quadratic time, this takes over five minutes."""
    error = "'duplicate ' ~ 'Key (' * 520000 ~ 'id)=(' ~ 'Zq' ~ '9) already exists'"
    model = f"{{% if execute %}}{{{{ exceptions.raise_database_error({error}) }}}}{{% endif %}} select 1"
    done = workspace.with_project({"models/huge.sql": model}).run("run")
    message = end_of(done.events, "huge")["run"]["facets"]["errorMessage"]["message"]
    assert message.endswith("Key (id)=***** already exists")
    assert "Zq9" not in workspace.all_we_wrote()


# `@` stands for the value.
@pytest.mark.parametrize("value", ["Zq9", "Zq9'\n\") to 'Zq9"])
@pytest.mark.parametrize(
    "message",
    [
        "100038 (22018): Numeric value '@' is not recognized",  # Snowflake
        "100078 (22000): String '@' is too long and would be truncated",
        "100071 (22000): Failed to cast variant value @ to FIXED",
        "Duplicate row detected during DML action\nRow Values: @",
        "Bad int64 value: @",  # BigQuery
        "Invalid date: '@'",
        "Invalid time zone: @",
        "Cannot parse regular expression: missing ): @",
        "[DUPLICATED_MAP_KEY] Duplicate map key @ was found, please check the input data.",
        'relation "@" does not exist',
        'collation "@" for encoding "UTF8" does not exist',
        'Failed to parse input string "@"',
        """[CAST_INVALID_INPUT] The value '@' of the type "STRING" cannot be cast to "INT" because it is malformed.""",
        "Invalid digit, Value '@', Pos 0, Type: Integer",  # Redshift
        "Value cannot be cast to date: @",  # Trino
        """TrinoUserError(type=USER_ERROR, name=INVALID_CAST_ARGUMENT, message="Cannot cast '@' to INT")""",
        """('22018', "[SQL Server]Conversion failed when converting the varchar value '@' to data type int. (245)")""",
        "Cannot insert duplicate key in object 'dbo.t'. The duplicate key value is @",
        "Code: 6. DB::Exception: Cannot parse string '@' as Int32: syntax error at begin of string.",  # ClickHouse
        "1062 (23000): Duplicate entry '@' for key",  # MySQL
        'no partition of relation "p" found for row\nDETAIL:  Partition key of the failing row contains @',
        'invalid input syntax for type json\nDETAIL:  Token "@" is invalid.\nCONTEXT:  JSON data, line 2: @',
        "Constraint Error: Violates foreign key constraint because key @ does not exist in the referenced table",
        "Invalid Input Error: Could not parse string @\nError: Expected a number",
        "Python model failed:\ninvalid literal for int() with base 10: '@'",
    ],
)
def test_only_the_value_goes(message, value):
    if "because key" in message or "parse string @" in message:
        value = f'"{value}"'
    framed = f"Database Error in model m (models/m.sql)\n{message}\n  compiled code at target/run/m.sql"
    masked = without_row_values(framed.replace("@", value))
    assert masked == framed.replace("@", "*****") == without_row_values(masked)


@pytest.mark.parametrize(
    "message",
    [
        "Conversion Error: Could not cast value @ to DECIMAL(4,1)",
        "Conversion Error: Type INT32 with value @ can't be cast because the value is out of range",
        "Out of Range Error: Overflow in addition of INT32 @",
        "date field value out of range: @",
        "Number out of representable range: type FIXED[SB2](4,1){nullable}, value @",
    ],
)
def test_a_number_goes(message):
    assert without_row_values(message.replace("@", "4111111111")) == message.replace("@", "*****")


@pytest.mark.parametrize(
    "message",
    [
        'Binder Error: Referenced column "vlaue" not found in FROM clause!\nCandidate bindings: "value", "cast"',
        "Database Error in model cast (models/cast.sql)\n  column \"value\" does not exist\n  LINE 3: select 'a'\n  ^",
        "000904 (42000): SQL compilation error: error line 1 at position 7\ninvalid identifier 'VALUE'",
        "Compilation Error in model m (models/m.sql)\n  Invalid value 'tabel' for materialized",
        'connection to server at "db", port 5432 failed: FATAL:  password authentication failed for user "me"',
        'connection to server at "db", port 5432 failed: FATAL:  database "shop" does not exist',
        'relation "s.orders__dbt_tmp" does not exist',
        "operator does not exist: character varying = integer",
        "Parsing Error\n  Env var required but not provided: 'REGION'",
        'null value in column "id" of relation "orders" violates not-null constraint',
    ],
)
def test_an_error_about_names_stays_whole(message):
    assert without_row_values(message) == message


@pytest.mark.parametrize(
    "piece",
    [
        "Key (",
        'duplicate key "',
        "Vars supplied to ",
        "actual ",
        "column '",
        'type "" does not exist',
        "\n ",
        "\nLINE 1: ",
        " ",
        "a",
    ],
)
def test_a_long_message_is_no_trouble(piece):
    """A pattern that took quadratic time would run for minutes."""
    masked = without_row_values(f"invalid value {piece * (1_000_000 // len(piece))}\nFailing row contains (Zq9)")
    assert masked.startswith("invalid value") and "Zq9" not in masked
