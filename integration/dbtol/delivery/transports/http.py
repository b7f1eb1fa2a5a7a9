"""Posts bytes with aiohttp to the address that the client's HTTP transport describes.

requests, which the client uses, makes no request here. It reads the environment as it would for the client: proxies,
CA bundles, .netrc and default headers.
"""

import asyncio
import gzip
import math
import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property
from urllib.parse import urljoin

import aiohttp
import requests
from attrs import frozen
from openlineage.client.transport.http import HttpTransport
from requests.structures import CaseInsensitiveDict
from requests.utils import DEFAULT_CA_BUNDLE_PATH, get_environ_proxies, select_proxy
from yarl import URL

from dbtol.delivery.transports.errors import (
    DeniedError,
    InconclusiveProbeError,
    SendError,
    UnavailableError,
    error_for_status,
)
from dbtol.delivery.transports.senders import EventSender
from dbtol.secrets import MASK

# Any other redirect turns the POST into a GET, whose success means nothing.
_REPEAT_THE_POST = (307, 308)
_MOST_REDIRECTS = 10
# Only a message quotes an answer's body.
_BODY_BYTES = 10_000
# The transport's timeout is for the answer. A large event gets time for its upload on top.
_SLOWEST_BYTES_A_SECOND = 200_000


@frozen
class _Response:
    status: int
    headers: Mapping[str, str]
    content: bytes


class HttpSender(EventSender):
    concurrent = True

    def __init__(self, transport: HttpTransport, url: str) -> None:
        self.timeout = float(transport.timeout)
        self._transport = transport
        self._requests = requests.Session()
        prepared = self._requests.prepare_request(requests.Request("POST", url))
        self._url = URL(str(prepared.url), encoded=True).with_user(None)
        self._proxy = proxy_for(url)
        self._verify = self._requests.merge_environment_settings(url, {}, None, transport.verify, None)["verify"]
        self._default_headers = {name: value for name, value in prepared.headers.items() if name != "Content-Length"}
        self._headers_by_bearer: dict[str | None, dict[str, str]] = {}
        self._session: aiohttp.ClientSession | None = None

    async def send(self, body: bytes) -> None:
        headers = self._headers()
        if self._transport.compression:
            body = gzip.compress(body, compresslevel=3)
            headers = headers | {"Content-Encoding": "gzip"}
        response = await self._request("POST", headers, body)
        if response.status >= 300:
            raise error_for_status(response.status, response.headers, _without_echo(response.content, headers))

    async def probe(self) -> str:
        response = await self._request("GET", self._headers(), b"")
        # An endpoint for POST may well answer a GET with 405 or 501.
        if response.status in (401, 403, 407, 500, 502, 503, 504):
            raise error_for_status(response.status, response.headers, b"")
        if response.status == 404:
            raise InconclusiveProbeError(
                "it answers a GET with 404, which is normal for some backends but may mean a wrong address"
            )
        return f"answers (HTTP {response.status} to a GET)"

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _headers(self) -> dict[str, str]:
        bearer = self._transport.config.auth.get_bearer()
        if bearer not in self._headers_by_bearer:
            headers = CaseInsensitiveDict({**self._default_headers, "Content-Type": "application/json"})
            if bearer:
                headers["Authorization"] = bearer
            headers.update({name: str(value) for name, value in self._transport.config.custom_headers.items()})
            if "Authorization" in self._default_headers:  # As in requests, user info and .netrc win.
                headers["Authorization"] = self._default_headers["Authorization"]
            for name, value in headers.items():
                if not f"{name}{value}".expandtabs().isprintable():
                    raise DeniedError(f"the header {name!r} holds a line break, or another character that HTTP forbids")
            self._headers_by_bearer = {bearer: dict(headers)}
        return self._headers_by_bearer[bearer]

    async def _request(self, method: str, headers: dict[str, str], body: bytes) -> _Response:
        url, proxy = self._url, self._proxy
        for _ in range(_MOST_REDIRECTS):
            try:
                response = await self._exchange(method, url, proxy, headers, body)
            except (aiohttp.ClientError, asyncio.TimeoutError, OSError) as error:
                raise _error_for_exception(error) from error
            # The client never shows its certificate to a host that a redirect names.
            if response.status not in _REPEAT_THE_POST or "location" not in response.headers or self._transport.cert:
                break
            target = urljoin(str(url), response.headers["location"])
            if self._requests.should_strip_auth(str(url), target):  # type: ignore[no-untyped-call]
                headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
            url, proxy = URL(target), proxy_for(target)
        return response

    async def _exchange(
        self, method: str, url: URL, proxy: str | None, headers: dict[str, str], body: bytes
    ) -> _Response:
        if self._session is None:
            connector = aiohttp.TCPConnector(limit=0)
            self._session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        async with self._session.request(
            method,
            url,
            data=aiohttp.BytesPayload(body) if body else None,
            headers=headers,
            proxy=proxy,
            ssl=self._tls if url.scheme == "https" else True,
            allow_redirects=False,
            timeout=_client_timeout(self.timeout, len(body) // _SLOWEST_BYTES_A_SECOND),
        ) as response:
            content = b""
            with suppress(aiohttp.ClientError, asyncio.TimeoutError):  # The status is what counts.
                while len(content) < _BODY_BYTES and not response.content.at_eof():
                    content += await response.content.readany()
            return _Response(response.status, response.headers, content)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        trusted = self._verify if isinstance(self._verify, str) else DEFAULT_CA_BUNDLE_PATH
        file, folder = (None, trusted) if os.path.isdir(trusted) else (trusted, None)
        context = ssl.create_default_context(cafile=file, capath=folder)
        if not self._verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if cert := self._transport.cert:
            context.load_cert_chain(*((cert,) if isinstance(cert, str) else cert))
        return context


@cache
def _client_timeout(seconds: float, upload_seconds: int) -> aiohttp.ClientTimeout:
    # The whole is a little more than the time to connect, so that a dead host is told from a slow answer.
    return aiohttp.ClientTimeout(total=seconds + upload_seconds + 0.05, connect=seconds, ceil_threshold=math.inf)


def proxy_for(url: str) -> str | None:
    proxy = select_proxy(url, get_environ_proxies(url))
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy or None


def _error_for_exception(error: Exception) -> Exception:
    """In words of our own, since aiohttp's quote the URL's query and the proxy's password."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        reason = f"the proxy answers HTTP {error.status}"
        return DeniedError(reason) if error.status in (403, 407) else UnavailableError(reason)
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return UnavailableError("no connection in time")
    if isinstance(error, aiohttp.ClientConnectorError):
        return UnavailableError(_system_reason(error.__cause__ or error))
    if isinstance(error, asyncio.TimeoutError):
        return SendError("no answer in time")
    if isinstance(error, aiohttp.ClientResponseError):
        return SendError("the answer is not HTTP")
    if isinstance(error, aiohttp.ClientConnectionError):
        return SendError("the connection was closed without an answer")
    return UnavailableError(_system_reason(error))


def _system_reason(error: BaseException) -> str:
    if isinstance(error, ConnectionError) and error.errno:  # asyncio words them all as "Connect call failed".
        return os.strerror(error.errno)
    return getattr(error, "strerror", None) or type(error).__name__


def _without_echo(content: bytes, sent: Mapping[str, str]) -> bytes:
    """Some backends quote the request in their answer, and a token may come from .netrc or a token service."""
    credential = CaseInsensitiveDict(sent).get("Authorization", "").rpartition(" ")[2]
    return content.replace(credential.encode(), MASK.encode()) if credential else content
