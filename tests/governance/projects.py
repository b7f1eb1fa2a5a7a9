"""Small projects, parsed or compiled by real dbt."""

import json
import shutil

from tests.support.workspace import Workspace

PII = {"pii": True, "pii_type": "email"}
CUSTOMERS = "{{ source('crm', 'customers') }}"
EPHEMERAL = "{{ config(materialized='ephemeral') }} "


def column(name, description="", tags=(), **meta):
    return {"name": name, "description": description, "config": {"meta": meta, "tags": list(tags)}}


def model(name, *columns, description="Documented.", meta=None, **config):
    meta = {"owner": "data"} if meta is None else meta
    return {"name": name, "description": description, "columns": list(columns), "config": {"meta": meta, **config}}


def source(name, tables, **more):
    return {"name": name, "tables": [{"name": key, "columns": columns} for key, columns in tables.items()], **more}


def exposure(name, *reads, owner="Ann", **more):
    depends_on = [each if "(" in each else f"ref('{each}')" for each in reads]
    return {"name": name, "type": "dashboard", "owner": {"name": owner}, "depends_on": depends_on, **more}


def groups(*names):
    return [{"name": name, "owner": {"name": f"{name.capitalize()} team"}} for name in names]


def ref(name):
    return f"{{{{ ref('{name}') }}}}"


def project(root, sql, command="parse", dbt="v2", files=None, **properties):
    """`sql` is by model name, and `properties` are the keys of a schema.yml."""
    shutil.rmtree(root / "project", ignore_errors=True)
    models = {f"models/{name}{'' if name.endswith('.py') else '.sql'}": code for name, code in sql.items()}
    schema = {"models/schema.yml": json.dumps({"version": 2, **properties}, indent=1)}
    workspace = Workspace(root, dbt).with_project(models | schema | (files or {}))
    return after_dbt(workspace, command)


def after_dbt(workspace, *words):
    done = workspace.plain_dbt(*words)
    assert done.code == 0, done.stdout + done.stderr
    return workspace


def govern(workspace, *words, code=None, **variables):
    done = workspace.run("govern", *words, "--format", "json", **variables)
    assert done.code in (0, 1), done.stderr
    assert done.code == (code if code is not None else int(not done.json["clean"]))
    return done.json


def edited_manifest(workspace, folder, edit):
    manifest = json.loads((workspace.target / "manifest.json").read_text("utf-8"))
    edit(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest), "utf-8")
    return folder / "manifest.json"


def short(name):
    return name.split(".", 2)[-1]


SPINE = {
    "name": "spine",
    "columns": [{"name": "date_day", "granularity": "day"}],
    "time_spine": {"standard_granularity_column": "date_day"},
}
