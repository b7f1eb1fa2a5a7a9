"""`catalog serve`."""

from importlib.util import find_spec

import click

from dbtol.errors import DbtOlError
from dbtol.settings import Settings


@click.command()
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help=f"The address to listen on. Any address other than loopback needs {Settings.catalog_token.name}.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8484,
    show_default=True,
    help="The port to listen on. 0 picks a free one.",
)
@click.pass_obj
def serve(settings: Settings, host: str, port: int) -> None:
    """Serve the catalog's web page and JSON API.

    While it runs, it imports new runs, syncs projects and sends alerts.
    """
    if not all(map(find_spec, ("fastapi", "uvicorn", "markdown_it"))):
        raise DbtOlError("the web page is not installed", hint="Run: pip install '/path/to/clone[catalog]'")
    from dbtol.web.server import run_server

    run_server(host, port, settings)
