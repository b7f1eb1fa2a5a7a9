"""The arguments that run_results.json records of its run. dbt Core v2 gives little but the command."""

from collections.abc import Mapping
from typing import Any

from dbtol.dbt.project.project_file import parse_variables
from dbtol.model.run import RowLimit, RunArguments


def run_arguments(args: Mapping[str, Any], invocation_id: str | None) -> RunArguments:
    def text(*keys: str) -> str | None:
        return next((str(args[key]) for key in keys if args.get(key)), None)

    variables = args.get("vars")
    selection = args.get("select") or args.get("models") or args.get("selector") or ()
    sample: RowLimit | None = "sample" if args.get("sample") else None
    return RunArguments(
        invocation_id=invocation_id,
        command=text("which", "rpc_method"),
        profile=text("profile"),
        target=text("target"),
        project_dir=text("project_dir"),
        profiles_dir=text("profiles_dir"),
        variables=parse_variables(variables) if isinstance(variables, str) else variables,
        selection=(selection,) if isinstance(selection, str) else tuple(map(str, selection)),
        row_limit="empty" if args.get("empty") else sample,
        full_refresh=bool(args.get("full_refresh")),
        store_failures=bool(args.get("store_failures")),
        defer=bool(args.get("defer")),
        state=text("defer_state", "state"),
        latest_version_pointers=args.get("latest_version_pointer_enabled_by_default"),
    )
