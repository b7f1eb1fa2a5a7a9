"""A project that production has built, on any engine, and a change to it."""

import re
import shutil

import duckdb

from tests.support.workspace import Workspace

DUCKDB = {"type": "duckdb", "path": "tiny.duckdb", "database": "tiny"}
NO_GATE = "rules: {model-description: off, model-owner: off, exposure-owner: off}"
TABLES = {"tiny": {"+materialized": "table"}}
KEYED = [{"name": "id", "data_tests": ["unique", "not_null"]}]


def side_of(files, side):
    """In a file's text, `<<before|after>>` is an edit."""
    edit = re.compile(r"<<(.*?)\|(.*?)>>", re.DOTALL)
    return {name: edit.sub(rf"\{side}", text) if isinstance(text, str) else text for name, text in files.items()}


def with_targets(space, files, target=DUCKDB, prefix="", **settings):
    outputs = {name: target | {"schema": f"{prefix}{name}"} for name in ("prod", "ci")}
    outputs["alias"] = outputs["prod"]
    profiles = {"profiles.yml": {"tiny": {"target": "ci", "outputs": outputs}}, "governance.yml": NO_GATE}
    return space.with_project(side_of(files, 1) | profiles, **{"models": TABLES} | settings)


def deploy(space, command="build"):
    """Leaves production's state in `prod`."""
    done = space.plain_dbt(command, "--target", "prod", "--target-path", "prod")
    assert done.code == 0, done.stdout + done.stderr
    shutil.rmtree(space.project / "logs", ignore_errors=True)
    return space


def changed(root, files, dbt="v2", **settings):
    return deploy(with_targets(Workspace(root, dbt), files, **settings)).write(side_of(files, 2))


def review(space, *words, **variables):
    return space.run("govern", "review", "--state", "prod", *words, **variables)


def impact(done):
    assert done.stdout, done.stderr
    return {row["unique_id"].split(".")[2]: row for row in done.json["impact"]}


def contents(space):
    """Every table's rows, by its schema and name."""
    with duckdb.connect(space.project / "tiny.duckdb") as database:
        names = database.sql("select table_schema || '.' || table_name from information_schema.tables").fetchall()
        return {name: sorted(database.sql(f"from {name}").fetchall(), key=repr) for (name,) in names}


def outside_ci(tables):
    return {name: rows for name, rows in tables.items() if not name.startswith("ci.")}


def execute(space, sql):
    with duckdb.connect(space.project / "tiny.duckdb") as database:
        database.execute(sql)
