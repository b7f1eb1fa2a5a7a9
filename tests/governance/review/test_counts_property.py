"""The review's counts on each engine, against those worked out from the rows of random tables and random edits."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

from tests.governance.review.projects import deploy, impact, review, with_targets
from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow
SEED = 29
# For each column: its types, of which an edit may choose another, and its values.
COLUMNS = {
    "whole": (["int", "bigint", "decimal(12, 2)", "double precision", "varchar(9)"], [0, -1, 7, 123456]),
    "select": (["varchar(9)", "varchar(20)"], ["", "a", "A", "a b", "null"]),
    "ratio": (["double precision"], [0.0, 0.3, 1.0, -2.5, 1e-7, 1e15, 1000000.01, 1000000.02]),
    "cost": (["decimal(10, 2)", "decimal(14, 4)"], ["0.10", "0.11", "-5.00"]),
    "ok": (["boolean"], ["true", "false"]),
    "day": (["date", "timestamp"], ["2026-01-01", "2026-01-02"]),
}
KEYS = {"tests": ["id"], "unique_key": ["id", "part"], "primary_key": ["id"], "repeats": [], "null": [], "none": []}


@dataclass
class Table:
    declared: str
    # Each a pair, of before and after.
    rows: tuple
    types: tuple

    def expected(self):
        before, after = self.rows
        counts = {"rows_before": len(before), "rows_after": len(after)}
        if not (key := KEYS[self.declared]):
            old, new = (Counter(tuple(row.values()) for row in rows) for rows in self.rows)
            return counts | {"added": (new - old).total(), "removed": (old - new).total()}
        old, new = ({tuple(row[name] for name in key): row for row in rows} for rows in self.rows)
        both = old.keys() & new.keys()
        others = [name for name in ("id", "part", *COLUMNS) if name not in key]
        changed = {name: sum(old[each][name] != new[each][name] for each in both) for name in others}
        return counts | {"added": len(new) - len(both), "removed": len(old) - len(both), "changed": changed}


def random_table(chance, declared):
    def value(name):
        return None if chance.random() < 0.25 else chance.choice(COLUMNS[name][1])

    def row(number):
        key = {"id": number // 2, "part": number % 2} if declared == "unique_key" else {"id": number, "part": 0}
        return key | {name: value(name) for name in COLUMNS}

    before = [row(number) for number in range(chance.choice([0, 5, 12, 12]))]
    rate = chance.choice([0, 0.1, 0.3])
    after = [
        old | {name: value(name) for name in COLUMNS if chance.random() < rate}
        for old in before
        if chance.random() >= rate
    ] + [row(100 + number) for number in range(chance.choice([0, 0, 3]))]
    if declared == "null":
        chance.choice([before, after]).append(row(None))
    elif not KEYS[declared]:
        twice = row(50)
        for rows, count in zip((before, after), chance.choice([(2, 1), (0, 2), (2, 3), (2, 2)]), strict=True):
            rows += [twice] * count
    first = {name: types[0] for name, (types, _) in COLUMNS.items()}
    return Table(declared, (before, after), (first, {name: chance.choice(each) for name, (each, _) in COLUMNS.items()}))


def sql_of(table, side, engine):
    names = {"select": "`select`" if engine == "spark" else '"select"'}
    types = {"id": "int", "part": "int"} | table.types[side]
    cells = (("null" if each is None else f"'{each}'" for each in row.values()) for row in table.rows[side])
    values = ", ".join(f"({', '.join(row)})" for row in (*cells, ["'none'"] * len(types)))
    # Rounding that is no change.
    noise = {"ratio": " * 3 / 10 * 10 / 3 + 0.1 + 0.2 - 0.1 - 0.2" if side else ""}
    columns = [
        f"cast(nullif(c{at}, 'none') as {kind}){noise.get(name, '')} as {names.get(name, name)}"
        for at, (name, kind) in enumerate(types.items())
    ]
    key = {"unique_key": "['id', 'part']", "repeats": "'id'", "null": "'id'"}.get(table.declared)
    sql = f"""{f"{{{{ config(unique_key={key}) }}}}" if key else ""}
        select {", ".join(columns)}, current_timestamp as loaded_at
        from (values {values}) as t ({", ".join(f"c{at}" for at in range(len(types)))})
        where coalesce(c0, '') <> 'none' and {side} = {side}"""
    return sql.replace("double precision", "double") if engine == "spark" else sql


def workspace_on(engine, root, request):
    if engine in ("v1", "v2"):
        return Workspace(root, engine), {"type": "duckdb", "path": "tiny.duckdb", "database": "tiny"}
    if engine == "postgres":
        server = request.getfixturevalue("postgres")
        server.create_database("reviews")
        target = {"type": "postgres", "host": "127.0.0.1", "port": server.port, "dbname": "reviews"}
        return Workspace(root), target | {"user": server.user, "password": server.password}
    running = request.getfixturevalue("engines")(engine)
    return running.workspace(root, {}, "unused"), running.target


@pytest.mark.parametrize(
    ("engine", "count"), [("v1", 12), ("v2", 60), ("postgres", 12), ("trino", 6), ("spark", 6), ("snowflake", 6)]
)
def test_the_counts_are_those_of_the_rows(engine, count, tmp_path, request):
    chance = random.Random(SEED)
    tables = {f"t{number}": random_table(chance, list(KEYS)[number % len(KEYS)]) for number in range(count)}
    declarations = {
        "tests": {"data_tests": ["unique", "not_null"]},
        "primary_key": {"constraints": [{"type": "primary_key"}]},
    }
    models = [
        {"name": name, "columns": [{"name": "id"} | declarations.get(each.declared, {})]}
        for name, each in tables.items()
    ]
    files = {f"models/{name}.sql": f"<<{sql_of(each, 0, engine)}|>>" for name, each in tables.items()}
    nested = {"spark": "array({})", "snowflake": "array_construct({})"}.get(engine, "array[{}]")
    events = "{{ config(materialized='incremental', on_schema_change='fail') }} select 1 as id"
    files |= {"models/nested.sql": f"select {nested.format(1)} as list", "models/events.sql": events}
    space, target = workspace_on(engine, tmp_path, request)
    with_targets(space, files | {"models/schema.yml": {"version": 2, "models": models}}, target, "review_")
    deploy(space, "run").write({f"models/{name}.sql": sql_of(each, 1, engine) for name, each in tables.items()})
    space.write({"models/nested.sql": f"select {nested.format(2)} as list"})
    # The emulator refuses the temporary table of any incremental run.
    failing = [] if engine == "snowflake" else ["model.tiny.events"]
    space.write({"models/events.sql": f"{events}, 2 as n"} if failing else {})

    done = review(space, "--format", "json")
    rows = impact(done)
    assert done.json["left_out"] == [] and "may be left" not in done.stderr
    assert [row["unique_id"] for row in done.json["failures"]] == failing, done.json["failures"]
    assert all("on_schema_change" in row["message"] for row in done.json["failures"])
    assert (rows["nested"]["data"]["added"], rows["nested"]["data"]["removed"]) == (1, 1)
    for name, table in tables.items():
        data = rows[name]["data"]
        found = {key: data[key] for key in ("rows_before", "rows_after", "added", "removed")}
        if "changed" in data:
            found["changed"] = {column.lower(): number for column, number in data["changed"].items()}
        assert found == table.expected(), name
