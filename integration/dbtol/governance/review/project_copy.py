"""A copy of the user's project without some hooks, or with some of dbt's macros replaced, where dbt has no flag."""

import json
import os
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from dbtol.dbt.options import Options
from dbtol.dbt.project.jinja import Renderer
from dbtol.dbt.project.project_file import PROJECT_FILE, VARS_FILE, read_yaml
from dbtol.dbt.project.source_files import DEFAULT_FOLDERS, named_folders, package_dirs_of_run
from dbtol.dbt.queries import jinja_string
from dbtol.model import Kind, Project

_BESIDE = (VARS_FILE, ".dbtignore", "catalogs.yml", "selectors.yml")
_OUR_MACROS = "dbt_ol_macros"
# Each stands in for the macro of its name, and calls the one that it replaces.
_OVERRIDES = {
    "run_hooks": """
{% macro run_hooks(hooks, inside_transaction=True) %}
  {% set left_out, kept = fromjson(VALUES), [] %}
  {% for hook in hooks %}
    {% if (hook.get('sql') | trim) not in left_out %}{% do kept.append(hook) %}{% endif %}
  {% endfor %}
  {{ REPLACED(kept, inside_transaction) }}
{% endmacro %}
""",
    # VALUES are the tables' names, by unique id.
    "generate_alias_name": """
{% macro generate_alias_name(custom_alias_name=none, node=none) -%}
  {{ return(fromjson(VALUES).get(node.unique_id) or REPLACED(custom_alias_name, node)) }}
{%- endmacro %}
""",
    # For these two, VALUES are unique ids.
    "should_full_refresh": """
{% macro should_full_refresh() %}{{ return(model.unique_id in fromjson(VALUES) or REPLACED()) }}{% endmacro %}
""",
    "should_store_failures": """
{% macro should_store_failures() %}{{ return(model.unique_id not in fromjson(VALUES) and REPLACED()) }}{% endmacro %}
""",
    # VALUES are the parts of the tables to read instead, by `schema.identifier`.
    "ref": """
{% macro ref() %}
  {% set table = REPLACED(*varargs, **kwargs) %}
  {% set other = execute and fromjson(VALUES).get((table.schema ~ '.' ~ table.identifier) | lower) %}
  {{ return(table.replace_path(**other) if other else table) }}
{% endmacro %}
""",
}


def copy_project(
    project: Project,
    source: Path,
    copy: Path,
    options: Options,
    hooks: Mapping[str, Collection[str]],
    overrides: Mapping[str, Collection[str]],
) -> None:
    """`hooks` are those to leave out, by unique id. `overrides` has the VALUES of each macro to replace."""
    of_models = sorted({hook.strip() for each in hooks if Kind.of(each) is not Kind.OPERATION for hook in hooks[each]})
    overrides = {**overrides, "run_hooks": of_models}
    operations = (node for node in project.nodes.values() if node.kind is Kind.OPERATION)
    kept = {node.raw_sql.strip() for node in operations if node.unique_id not in hooks}
    packages = [each for each in package_dirs_of_run(source, options) if (each / PROJECT_FILE).is_file()]
    for folder in (source, *packages):
        to = copy if folder is source else copy / "dbt_packages" / folder.name
        settings = _copy_files(folder, to, options)
        starts = settings.pop("on-run-start", None) or []
        settings["on-run-start"] = [each for each in _listed(starts) if str(each).strip() in kept]
        settings.pop("on-run-end", None)
        macros = []
        for name, values in overrides.items():
            is_defined = bool(values) and _rename_macro(name, [to / each for each in settings["macro-paths"]])
            if values and (is_defined or folder is source):
                original = "builtins.ref" if name == "ref" else f"dbt.{name}"
                replaced = f"{settings['name']}.dbt_ol_{name}" if is_defined else original
                macros.append(_OVERRIDES[name].replace("REPLACED", replaced).replace("VALUES", _literal(values)))
        (to / _OUR_MACROS).mkdir()
        (to / _OUR_MACROS / "overrides.sql").write_text("".join(macros), "utf-8")
        settings["macro-paths"].append(_OUR_MACROS)
        (to / PROJECT_FILE).write_text(yaml.safe_dump(settings, sort_keys=False), "utf-8")


def _copy_files(folder: Path, to: Path, options: Options) -> dict[str, Any]:
    """Gives the settings of its project file, with the paths that the copy has."""
    settings = read_yaml(folder / PROJECT_FILE)
    settings.pop("packages-install-path", None)
    to.mkdir(parents=True)
    for key, default in (*DEFAULT_FOLDERS.items(), ("docs-paths", "docs")):
        if key not in settings and (key == "docs-paths" or not (folder / default).is_dir()):
            continue
        settings[key] = []
        for path in named_folders(folder, {key: default}, Renderer({}, options.env)):
            inside = os.path.relpath(path, folder).replace("..", "_")
            if path.is_dir():
                shutil.copytree(path, to / inside, dirs_exist_ok=True, copy_function=shutil.copyfile)
            settings[key].append(inside)
    for name in _BESIDE:
        if (folder / name).is_file():
            shutil.copyfile(folder / name, to / name)
    return {"macro-paths": []} | settings


def _rename_macro(name: str, folders: list[Path]) -> bool:
    """Whether the package has a macro of that name."""
    definition, found = re.compile(rb"(\{%[-+]?\s*macro\s+)(" + name.encode() + rb"\s*\()"), False
    for path in (path for folder in folders for path in folder.rglob("*.sql")):
        code, count = definition.subn(rb"\1dbt_ol_\2", path.read_bytes())
        if count:
            path.write_bytes(code)
            found = True
    return found


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _literal(values: object) -> str:
    return jinja_string(json.dumps(values))
