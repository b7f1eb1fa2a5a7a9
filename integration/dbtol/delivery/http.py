"""Posts bytes to the address that the client's HTTP transport describes, at a tenth of the cost of its `emit`."""

import gzip
import os
import ssl
import threading
from collections.abc import Mapping
from functools import cached_property, lru_cache, partial
from http import HTTPStatus
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
import urllib3
from openlineage.client.transport.http import HttpTransport
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from requests.utils import DEFAULT_CA_BUNDLE_PATH, select_proxy
from urllib3.exceptions import InsecureRequestWarning, InvalidHeader

from dbtol.delivery.connection import BODY_BYTES, Answer, Connection, request_head
from dbtol.delivery.faults import DeniedError, RejectedError, TooLargeError, UnavailableError, UnsureError
from dbtol.messages import one_line
from dbtol.secrets import MASK

# A proxy answers 404 while the backend behind it restarts, so none of these is the event's fault.
_TRANSIENT = frozenset({404, 408, 423, 425, 429})
_DENIED = frozenset({401, 402, 403, 405, 407, 415})
# Any other redirect turns the POST into a GET, whose success means nothing.
_REPEAT_THE_POST = (307, 308)
_REASON_CHARACTERS = 300


class _Start(NamedTuple):
    """All of a request but its body, which changes only with the token."""

    method: str
    headers: Mapping[str, str]
    head: bytes


class HttpSender:
    """A connection a thread. Proxies and redirects are left to requests."""

    concurrent = True

    def __init__(self, transport: HttpTransport, url: str, connections: int) -> None:
        self._transport = transport
        self._url = url
        self._session = requests.Session()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(pool_maxsize=connections))
        # requests settles proxies, CA bundles, .netrc and user info from the environment, once.
        self._template = self._session.prepare_request(requests.Request("POST", url))
        self._settled = self._session.merge_environment_settings(url, {}, None, transport.verify, transport.cert)
        self._session.trust_env = False
        self._is_proxied = bool(select_proxy(url, self._settled["proxies"]))
        self._defaults = {name: value for name, value in self._template.headers.items() if name != "Content-Length"}
        self._defaults["Content-Type"] = "application/json"
        self._host = urlsplit(str(self._template.url)).netloc.rpartition("@")[2]
        self._threads = threading.local()
        self._start = lru_cache(maxsize=2)(self._request_start)
        if not transport.verify:
            urllib3.disable_warnings(InsecureRequestWarning)

    def send(self, body: bytes) -> None:
        start = self._start("POST", self._transport.config.auth.get_bearer())
        answer = self._request(start, gzip.compress(body, compresslevel=3) if self._transport.compression else body)
        if answer.status >= 300:
            raise fault_of(answer.status, answer.headers, _without_echo(answer.content, start.headers))

    def probe(self) -> str:
        answer = self._request(self._start("GET", self._transport.config.auth.get_bearer()), b"")
        # An endpoint for POST may well answer a GET with 405 or 501.
        if answer.status in (401, 403, 407, 500, 502, 503, 504):
            raise fault_of(answer.status, answer.headers, b"")
        if answer.status == 404:
            raise UnsureError("it answers a GET with 404, as some backends do and as a wrong address does")
        return f"answers (HTTP {answer.status} to a GET)"

    def _request_start(self, method: str, bearer: str | None) -> _Start:
        headers = CaseInsensitiveDict(self._defaults)
        if bearer:
            headers["Authorization"] = bearer
        headers.update({name: str(value) for name, value in self._transport.config.custom_headers.items()})
        if "Authorization" in self._defaults:  # As in requests, user info and .netrc win.
            headers["Authorization"] = self._defaults["Authorization"]
        if method == "POST" and self._transport.compression:
            headers["Content-Encoding"] = "gzip"
        direct = CaseInsensitiveDict({"Host": self._host, **headers})
        return _Start(method, headers, request_head(method, self._template.path_url, direct))

    def _request(self, start: _Start, body: bytes) -> Answer:
        # The client never shows its certificate to a host that a redirect names.
        follows = self._transport.cert is None
        try:
            if not self._is_proxied:
                answer = self._connection().exchange(start.head, body)
                if answer.status not in _REPEAT_THE_POST or not follows:
                    return answer
            send = partial(self._session.request, start.method, self._url, data=body, headers=start.headers)
            last = send(timeout=float(self._transport.timeout), allow_redirects=follows, **self._settled)
        except (OSError, HTTPException) as error:
            raise UnavailableError(_root_cause(error)) from error
        step = next((each for each in last.history if each.status_code not in _REPEAT_THE_POST), last)
        return Answer(step.status_code, step.headers, step.content)

    def _connection(self) -> Connection:
        if (made := getattr(self._threads, "connection", None)) is None:
            tls = self._tls if str(self._template.url).startswith("https:") else None
            made = self._threads.connection = Connection(self._host, float(self._transport.timeout), tls)
        return made

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        verify, cert = self._settled["verify"], self._settled["cert"]
        trusted = verify if isinstance(verify, str) else DEFAULT_CA_BUNDLE_PATH
        file, folder = (None, trusted) if os.path.isdir(trusted) else (trusted, None)
        context = ssl.create_default_context(cafile=file, capath=folder)
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if cert:
            context.load_cert_chain(*((cert,) if isinstance(cert, str) else cert))
        return context


def fault_of(status: int, headers: Mapping[str, str], content: bytes) -> Exception:
    reason = f"HTTP {status} {one_line(content[:BODY_BYTES].decode(errors='replace'))}".strip()
    if status < 400:
        return DeniedError(f"HTTP {status}, a redirect to {headers.get('location', '?').partition('?')[0]}")
    if status in _DENIED:
        return DeniedError(f"HTTP {status} {HTTPStatus(status).phrase}")
    if status >= 500 or status in _TRANSIENT:
        return UnavailableError(reason[:_REASON_CHARACTERS], retry_after=_retry_after(headers), answered=status == 500)
    return (TooLargeError if status == 413 else RejectedError)(reason[:_REASON_CHARACTERS])


def _without_echo(content: bytes, sent: Mapping[str, Any]) -> bytes:
    """Some backends quote the request in their answer, and a token may come from .netrc or a token service."""
    credential = str(sent.get("Authorization", "")).rpartition(" ")[2]
    return content.replace(credential.encode(), MASK.encode()) if credential else content


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        return urllib3.Retry().parse_retry_after(headers.get("retry-after", ""))
    except InvalidHeader:
        return None


def _root_cause(error: BaseException) -> str:
    """requests' own text has object addresses and the URL's query."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
