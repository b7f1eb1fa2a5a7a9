"""Statements that fail in real engines.

The table `people` has one row: the text `w`, which is each of VALUES in turn, and the number `n`.
"""

NUMBER = 4111111111
VALUES = ["ada@example.com", "Ada Lovelace", "diabetes", "O'Hara\" (née\nByron) to 'Quill"]
PRIVATE = r"(?i)\bada\b|example\.com|lovelace|diabetes|hara\b|née|byron|quill|41111"

_EVERYWHERE = ["cast(w as integer)", "cast(w as date)", "cast(w as timestamp)", "cast(w as decimal(4, 1))"]
_EVERYWHERE += ["cast(w as boolean)", "cast(n as smallint)", "cast(n as decimal(4, 1))", "n * n * n", "nope", "nope(w)"]
_EVERYWHERE += ["w, sum(n)", "w w w", "(select 1 from nowhere)", "abs(w, n)"]
_INSERTS = [
    "insert into keyed select w from people union all select w from people",
    "insert into keyed select null from people",
    "insert into checked select w, n from people",
]


def _selects(*formulas):
    return [f"select {formula} from people" for formula in (*_EVERYWHERE, *formulas)]


STATEMENTS = {
    "duckdb": _selects(
        "json_extract('{}', '$' || w)", "w::json", "w::uuid", "w::int[]", "w::struct(a int)", "w::interval", "w::bit",
        "w::enum('a')", "strptime(w, '%Y-%m-%d')", "regexp_matches('a', '(' || w)", "map([w, w], [1, 2])", "error(w)",
        "from_base64(w || '=')", "unhex(w)", "date_part(w, current_date)", "sqrt(-n)", "ln(-n)", "chr(n::int)",
        "make_date(n, 1, 1)", "format(w || '{:q}', 1)", "nextval(w)", "n + current_date + w", "n << 70",
    ) + _INSERTS,
    "postgres": _selects(
        "w::json", "w::uuid", "w::int[]", "w::interval", "w::inet", "('<a>' || w)::xml", "to_tsquery(w || ' a')",
        "w::regclass", "w::jsonpath", "to_date(w, 'YYYY-MM-DD')", "now() at time zone w", "date_trunc(w, now())",
        "current_setting(w)", "decode(w, 'hex')", "'a' ~ ('(' || w)", "n / 0", "sqrt(-n)", "chr(n::int)", "w = n",
        "query_to_xml(w, true, true, '')", "(select 1 union select 2)", "w::money", "w::int4range",
    ) + _INSERTS,
    "trino": _selects(
        "map(array['a'], array[1])[w]", "json_parse(w)", "cast(w as uuid)", "cast(w as ipaddress)", "from_hex(w)",
        "date_parse(w, '%Y-%m-%d')", "from_iso8601_date(w)", "at_timezone(now(), w)", "date_trunc(w, now())", "fail(w)",
        "map(array[w, w], array[1, 2])", "regexp_like('a', '(' || w)", "url_decode('%' || w)", "from_base(w, 2)",
        "array[1][n]", "n / 0", "chr(n)", "parse_duration(w)", "json_extract('{}', w)", "split_to_map(w, ',', '=')",
        "w = n", "(select 1 union select 2)", "cast(cast(w as json) as integer)",
    ),
    "spark": _selects(
        "url_decode('%' || w)", "parse_url('a b ' || w, 'HOST')", "map(w, 1, w, 2)", "to_number(w, '999')", "n / 0",
        "to_date(w, 'yyyy-MM-dd')", "from_utc_timestamp(now(), w)", "element_at(array(1), int(n / 100))",
        "from_json(w, 'a int', map('mode', 'FAILFAST'))", "regexp_extract('a', '(' || w)", "to_binary(w || '!', 'hex')",
        "make_date(1, int(n / 100), 1)", "next_day(current_date, w)", "date_format(now(), w)", "xpath_string(w, 'a')",
        "array(1) + w", "(select 1 union select 2)", "assert_true(w is null)", "raise_error(w)",
        "cast(w as interval day)",
    ),
}  # fmt: skip


def set_up(engine, value):
    text = "string" if engine == "spark" else "varchar"
    literal = value.replace("'", "\\'" if engine == "spark" else "''")
    row = f"select cast('{literal}' as {text}) as w, cast({NUMBER} as bigint) as n"
    if engine == "spark":
        return ["set spark.sql.ansi.enabled = true", f"create or replace temporary view people as {row}"]
    return ["drop table if exists people", f"create table people as {row}"]
