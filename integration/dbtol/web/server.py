"""Listens, and runs the app until it is stopped."""

import socket
import sys
from ipaddress import ip_address

import uvicorn

from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.ingest.lineage_upgrade import retrace_outdated
from dbtol.errors import DbtOlError
from dbtol.messages import log
from dbtol.settings import Settings
from dbtol.web.app import create_app

_SHORTEST_TOKEN = 16


def run_server(host: str, port: int, settings: Settings) -> None:
    token = settings.catalog_token
    # A page waits this long at each query while a background thread works. The default is 5 ms.
    sys.setswitchinterval(0.0005)
    with _listen(host, port, token) as listener:
        name = f"[{host}]" if ":" in host else host
        catalog = Catalog(settings)
        retrace_outdated(catalog.database)  # New runs are imported in the background.
        app = create_app(catalog, token)
        log.info("serving the catalog at http://%s:%d", name, listener.getsockname()[1])
        config = uvicorn.Config(
            app, log_level="warning", server_header=False, ws="none", timeout_keep_alive=60, timeout_graceful_shutdown=3
        )
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int, token: str | None) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        _check_token(str(address[0]), token)
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise DbtOlError(f"cannot listen on {host}:{port}: {error}", hint="Choose another --host or --port.") from None
    # Without it, a small answer waits 40 ms for the browser to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _check_token(address: str, token: str | None) -> None:
    hint = (
        f"Set {Settings.catalog_token.name} to a secret of {_SHORTEST_TOKEN} characters or more, "
        "such as the output of `openssl rand -hex 24`."
    )
    if token is None and not ip_address(address).is_loopback:
        raise DbtOlError(f"other machines can reach {address}, so serving there needs a token", hint=hint)
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise DbtOlError("the token is short enough to guess", hint=hint)
