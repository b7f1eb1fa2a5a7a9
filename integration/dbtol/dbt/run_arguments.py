"""The arguments that run_results.json records of its run. dbt Core v2 gives little but the command."""

from collections.abc import Mapping
from typing import Any

from attrs import frozen

from dbtol.dbt.project_file import parse_variables
from dbtol.model.run import RowLimit


@frozen(kw_only=True)
class RunArguments:
    invocation_id: str | None = None
    command: str | None = None
    profile: str | None = None
    target: str | None = None
    project_dir: str | None = None
    profiles_dir: str | None = None
    variables: Mapping[str, Any] | None = None
    selection: tuple[str, ...] = ()
    row_limit: RowLimit | None = None
    full_refresh: bool = False
    store_failures: bool = False
    defer: bool = False
    # The folder of the manifest to defer to.
    state: str | None = None
    latest_version_pointers: bool | None = None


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
