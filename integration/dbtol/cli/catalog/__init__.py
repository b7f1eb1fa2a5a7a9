"""`dbt-ol catalog`."""

from importlib import import_module
from importlib.util import find_spec

import click

from dbtol.errors import DbtOlError

# Each subcommand's module here, in which it is the click command of its own name.
_MODULES = {
    "ls": "resources",
    "show": "resources",
    "trace": "trace",
    "impact": "impact",
    "rows": "rows",
    "runs": "runs",
    "performance": "performance",
    "cost": "cost",
    "field": "fields",
    "alert": "alert",
    "incident": "incident",
    "mute": "incident",
    "serve": "serve",
    "export": "export",
    "mcp": "mcp",
    "project": "projects",
    "environment": "environments",
    "prune": "environments",
}


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        if not all(map(find_spec, ("sqlalchemy", "alembic"))):
            raise DbtOlError("the catalog is not installed", hint="Run: pip install '/path/to/clone[catalog]'")
        found: click.Command = getattr(import_module(f"{__name__}.{_MODULES[cmd_name]}"), cmd_name)
        return found


@click.group(cls=_Subcommands)
def command() -> None:
    """Ask what your dbt runs built, and what is broken, slow or costly.

    Each command first imports any new runs from dbt-ol's archive.
    """
