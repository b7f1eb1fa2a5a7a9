"""Reads the usage views through the user's own dbt and profile, so that we need no drivers."""

import json
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence

from dbtol.catalog.cost.usage_import import UsageImport, store_usage
from dbtol.catalog.cost.usage_rows import QueryRow, query_row
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.queries.cost import units_for
from dbtol.dbt.executable import find_dbt
from dbtol.dbt.options import Options
from dbtol.dbt.project.project_file import read_project_file
from dbtol.dbt.version_options import local_options
from dbtol.errors import DbtOlError
from dbtol.messages import log, one_line
from dbtol.model.project import EMPTY
from dbtol.secrets.origins import ProjectSecrets
from dbtol.settings import Settings
from dbtol.warehouses import UNITS, warehouse_for

# dbt Core v1 prints {"show": [...]}, and v2 the list alone. Warnings may come before either.
_ROWS = re.compile(r'^(?:\{\s*"show":\s*)?(?=\[\s*[{\]])', re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_QUOTED_LENGTH = 600


def usage_queries(view: EnvironmentView, days: int, unit: str | None = None) -> dict[str | None, str]:
    """By the unit that each gives, the likeliest first. That of readers is under None."""
    adapter = view.environment.adapter
    billing = warehouse_for(adapter).billing
    if not billing.units:
        raise DbtOlError(
            f"{adapter or 'this adapter'} has no usage views to read",
            hint="You can import usage from a file with --from-csv.",
        )
    queries = {each.name: each.query for each in units_for(view, unit) if each in billing.units}
    return {key: sql.format(days=days) for key, sql in (*queries.items(), (None, billing.readers_query)) if sql}


def refresh(
    view: EnvironmentView, days: int, unit: str | None = None, dbt_flags: Mapping[str, str] = EMPTY
) -> UsageImport:
    queries = usage_queries(view, days, unit)
    readers_query = queries.pop(None, None)
    flags = _flags(view, dbt_flags)
    rows: list[QueryRow] = []
    has_usage = False
    rights = dict.fromkeys(UNITS[name].rights for name in queries if name)
    remedy = " ".join([*rights, "Or let another role run --print-sql, and import its rows with --from-csv."])
    with tempfile.TemporaryDirectory(prefix="dbt-ol-") as folder:
        faults = []
        # An account has the views of one of its warehouse's units.
        for name, sql in queries.items():
            try:
                rows, unit = _show(sql, folder, flags, view.database.settings), name
            except DbtOlError as error:
                faults.append(error)
            if has_usage := any(row.usage is not None for row in rows):
                break
        if faults and len(faults) == len(queries):
            raise DbtOlError(faults[0].message, hint=remedy)
        try:
            rows += _show(readers_query, folder, flags, view.database.settings) if readers_query else []
        except DbtOlError as error:
            if not queries:
                raise
            log.warning("going on without who queries each model: %s", error)
    stored = store_usage(view, rows, unit)
    # A warehouse hides rows and query text from a role without an error, which would pass for no cost.
    if queries and not has_usage:
        raise DbtOlError(
            "the usage views show no usage for any of dbt's queries: they lag by hours, or the role lacks a right",
            hint=remedy,
        )
    return stored


def _flags(view: EnvironmentView, given: Mapping[str, str]) -> list[str]:
    environment = view.environment
    project = read_project_file(local_options(Options(settings=view.database.settings, flags=given)))
    if environment.dbt_project not in (None, project.name):
        raise DbtOlError(
            f"{project.directory} holds the dbt project {project.name}, not {environment.dbt_project}",
            hint="Run this in that project, or give --project-dir.",
        )
    flags = {"--target": environment.target, **given}
    return [word for flag, value in flags.items() if value for word in (flag, value)]


def _show(sql: str, folder: str, flags: Sequence[str], settings: Settings) -> list[QueryRow]:
    """With a target path of its own, so that the artifacts of the user's last run stay as they are."""
    showing = ["show", "--inline", sql, "--limit", "-1", "--output", "json", "--quiet", "--log-format", "text"]
    command = [find_dbt(settings), *showing, *flags, "--target-path", folder, "--log-path", folder]
    try:
        done = subprocess.run(
            command, env=settings.env, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
        )
    except OSError as error:
        raise DbtOlError(f"{command[0]} cannot be run: {error.strerror}") from error
    output = _COLOUR.sub("", done.stdout)
    if done.returncode == 0 and (start := _ROWS.search(output)):
        try:
            rows, _ = json.JSONDecoder().raw_decode(output, start.end())
        except ValueError as error:
            raise DbtOlError(f"dbt show printed rows that are not JSON: {error}") from error
        return [query_row(row, f"row {number} of the usage view") for number, row in enumerate(rows, 1)]
    said = ProjectSecrets(local_options(Options(settings=settings)).env).text(_COLOUR.sub("", done.stderr) + output)
    raise DbtOlError(f"dbt could not read the usage views: {one_line(said)[:_QUOTED_LENGTH]}")
