"""A kept-alive HTTP/1.1 connection: one write a request, and llhttp to read the answer.

urllib3 and http.client read headers with the email package, and cost a large replay a fifth more CPU.
"""

import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPSConnection
from typing import NamedTuple

import httptools
import urllib3

from dbtol.delivery.faults import DeniedError, UnavailableError

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VALUE = re.compile(r"[\t -~\x80-\xff]*")
# Only a message quotes an answer's body.
BODY_BYTES = 10_000


class Answer(NamedTuple):
    status: int
    # By lower-case name.
    headers: Mapping[str, str]
    content: bytes


def request_head(method: str, path: str, headers: Mapping[str, str]) -> bytes:
    """Up to its Content-Length, which `Connection.exchange` adds."""
    for name, value in headers.items():
        if not _NAME.fullmatch(name) or not _VALUE.fullmatch(value):
            raise DeniedError(f"the header {name!r} holds a line break, or another character that HTTP forbids")
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), ""]
    return "\r\n".join(lines).encode("latin-1")


class Connection:
    """For one thread. After a fault, the next call connects again."""

    def __init__(self, host: str, timeout: float, tls: ssl.SSLContext | None) -> None:
        self._link = (
            HTTPSConnection(host, timeout=timeout, context=tls) if tls else HTTPConnection(host, timeout=timeout)
        )

    def exchange(self, head: bytes, body: bytes) -> Answer:
        link, reply = self._link, _Reply()
        if link.sock and urllib3.util.wait_for_read(link.sock, 0):  # The backend closed it while idle.
            link.close()
        try:
            if link.sock is None:
                link.connect()
            # A server may answer 413 and hang up before it has the whole body.
            with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                link.sock.sendall(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body))
            while not reply.is_whole:
                reply.feed(link.sock.recv(2**16))
        finally:
            reply.release()
            if not reply.keeps_alive:
                link.close()
        return Answer(reply.status, reply.headers, reply.content)


class _Reply:
    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.content = b""
        self.is_whole = self.keeps_alive = False
        self._parser = httptools.HttpResponseParser(self)
        # As forgiving as the client's own library.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_chunked_length=True, lenient_optional_cr_before_lf=True
        )

    def feed(self, data: bytes) -> None:
        if not data:
            if self.status < 200:
                raise ConnectionResetError("the connection was closed without an answer")
            self.is_whole = True  # The status is what counts, and a body may end with the connection.
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.is_whole, self.keeps_alive = self.status >= 200, False
            if not self.is_whole:
                raise UnavailableError(f"the answer is not HTTP: {error}") from None

    def release(self) -> None:
        """The parser holds our methods, and such a cycle would wait for the garbage collector."""
        del self._parser

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        if not self.is_whole:
            self.status = self._parser.get_status_code()

    def on_body(self, body: bytes) -> None:
        self.content += body[: BODY_BYTES - len(self.content)]

    def on_message_complete(self) -> None:
        self.is_whole = self.status >= 200  # 100 Continue and the like come before the answer.
        self.keeps_alive = self.is_whole and self._parser.should_keep_alive()
