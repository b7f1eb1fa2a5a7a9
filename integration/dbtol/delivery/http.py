"""Posts bytes to the address that the client's HTTP transport describes, at a tenth of the cost of its `emit`."""

import gzip
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import requests
import urllib3
from openlineage.client.transport.http import HttpTransport
from requests.adapters import HTTPAdapter
from urllib3.exceptions import HTTPError, InvalidHeader

from dbtol.delivery.faults import DeniedError, RejectedError, TooLargeError, UnavailableError, UnsureError
from dbtol.messages import one_line
from dbtol.secrets import MASK

# A proxy answers 404 while the backend behind it restarts, so none of these is the event's fault.
_TRANSIENT = frozenset({404, 408, 423, 425, 429})
_DENIED = frozenset({401, 402, 403, 405, 407, 415})
_REASON_CHARACTERS = 300


class HttpSender:
    concurrent = True

    def __init__(self, transport: HttpTransport, url: str, connections: int) -> None:
        self._transport = transport
        self._url = url
        # requests settles proxies, CA bundles, .netrc and user info from the environment, once.
        self._session = requests.Session()
        request = self._session.prepare_request(requests.Request("POST", url))
        found = self._session.merge_environment_settings(url, {}, None, transport.verify, transport.cert)
        adapter = HTTPAdapter(pool_maxsize=connections)
        self._pool: Any = adapter.get_connection_with_tls_context(
            request, found["verify"], found["proxies"], found["cert"]
        )
        adapter.cert_verify(self._pool, url, found["verify"], found["cert"])  # type: ignore[no-untyped-call]
        self._path = adapter.request_url(request, found["proxies"])
        self._timeout = urllib3.Timeout(connect=float(transport.timeout), read=float(transport.timeout))
        self._defaults = {name: value for name, value in request.headers.items() if name != "Content-Length"}
        self._defaults["Content-Type"] = "application/json"
        if not transport.verify:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)

    def send(self, body: bytes) -> None:
        headers = self._headers()
        if self._transport.compression:
            body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=3), "gzip"
        answer = self._request("POST", body, headers)
        if answer.status in (307, 308) and self._transport.cert is None:
            self._follow_redirects(body, headers)
        elif answer.status >= 300:
            raise fault_of(answer.status, answer.headers, _without_echo(answer.data, headers))

    def probe(self) -> str:
        answer = self._request("GET", None, self._headers())
        # An endpoint for POST may well answer a GET with 405 or 501.
        if answer.status in (401, 403, 407, 500, 502, 503, 504):
            raise fault_of(answer.status, answer.headers, b"")
        if answer.status == 404:
            raise UnsureError("it answers a GET with 404, as some backends do and as a wrong address does")
        return f"answers (HTTP {answer.status} to a GET)"

    def _request(self, method: str, body: bytes | None, headers: Mapping[str, Any]) -> Any:
        try:
            return self._pool.urlopen(
                method,
                self._path,
                body,
                headers,
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=self._timeout,
            )
        except HTTPError as error:
            raise UnavailableError(_root_cause(error)) from error

    def _headers(self) -> dict[str, Any]:
        headers = requests.structures.CaseInsensitiveDict(self._defaults)
        if bearer := self._transport.config.auth.get_bearer():
            headers["Authorization"] = bearer
        headers.update(self._transport.config.custom_headers)
        if "Authorization" in self._defaults:  # As in requests, user info and .netrc win.
            headers["Authorization"] = self._defaults["Authorization"]
        return dict(headers)

    def _follow_redirects(self, body: bytes, headers: Mapping[str, Any]) -> None:
        transport = self._transport
        answer = self._session.post(
            self._url, body, headers=headers, timeout=transport.timeout, verify=transport.verify
        )
        # Any other redirect turns the POST into a GET, whose success means nothing.
        answer = next((step for step in answer.history if step.status_code not in (307, 308)), answer)
        if answer.status_code >= 300:
            raise fault_of(answer.status_code, answer.headers, _without_echo(answer.content, headers))


def fault_of(status: int, headers: Mapping[str, str], content: bytes) -> Exception:
    reason = f"HTTP {status} {one_line(content[:10_000].decode(errors='replace'))}".strip()
    if status < 400:
        return DeniedError(f"HTTP {status}, a redirect to {headers.get('Location', '?').partition('?')[0]}")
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
        return urllib3.Retry().parse_retry_after(headers.get("Retry-After", ""))
    except InvalidHeader:
        return None


def _root_cause(error: BaseException) -> str:
    """urllib3's own text has object addresses and the URL's query."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
