"""Who may ask, and what a browser may do with the answer."""

import hmac
from ipaddress import ip_address
from urllib.parse import urlencode, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dbtol.catalog.errors import StoreError
from dbtol.catalog.store.database import Database
from dbtol.catalog.store.ended_sessions import has_ended
from dbtol.web.sessions import session_in
from dbtol.web.templating import STATIC_URL

COOKIE = "dbt_ol_session"
LOGIN = "/login"
# Webhooks come from other servers, and each checks a secret of its own.
HOOKS = "/hooks/"
_READING = ("GET", "HEAD", "OPTIONS")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AccessMiddleware:
    def __init__(self, app: ASGIApp, token: str | None, database: Database) -> None:
        self._app = app
        self._database = database
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        path = scope["path"]
        # A browser's Back shows a stored page without asking, even after its user has signed out.
        fleeting = "no-store" if self._token else "private, no-cache"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                lasting = path.startswith(STATIC_URL) and message["status"] < 400
                caching = {"Cache-Control": "max-age=31536000, immutable" if lasting else fleeting}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        refusal = None if path.startswith(HOOKS) else await self._refusal(Request(scope), path)
        await (refusal or self._app)(scope, receive, send_with_headers)

    async def _refusal(self, request: Request, path: str) -> Response | None:
        # Another site can point its own name at 127.0.0.1, but cannot make the browser send our name.
        if self._token is None and not _is_loopback(request.headers.get("host", "")):
            return JSONResponse({"error": "without a token, this server answers only at localhost"}, 403)
        if request.method not in _READING and _is_from_another_site(request):
            return JSONResponse({"error": "another site may not change the catalog"}, 403)
        if self._token is None or path == LOGIN or path.startswith(STATIC_URL):
            return None
        try:
            if await self._has_token(request, self._token):
                return None
        except StoreError:
            return PlainTextResponse("The catalog's database does not answer, so the session cannot be checked.", 503)
        if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            wanted = f"{path}?{request.scope['query_string'].decode('latin-1')}".rstrip("?")
            return RedirectResponse(f"{LOGIN}?{urlencode({'next': wanted})}", 303)
        problem = {"error": "the token is missing or wrong", "hint": "Send `Authorization: Bearer TOKEN`."}
        return JSONResponse(problem, 401, {"WWW-Authenticate": "Bearer"})

    async def _has_token(self, request: Request, token: str) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and is_same(given.strip(), token):
            return True
        session = session_in(request.cookies.get(COOKIE, ""), token)
        return session is not None and not await run_in_threadpool(has_ended, self._database, session.id)


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return "@" not in host and (name == "localhost" or ip_address(name).is_loopback)
    except ValueError:
        return False


def _is_from_another_site(request: Request) -> bool:
    """A browser sends one of these headers with every such request, and a page cannot forge them."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
