"""Sends through the client's Kafka producer, and waits for the broker's word, which the client's `emit` ignores."""

import asyncio
import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from openlineage.client.transport.kafka import KafkaTransport

from dbtol.delivery.transports.errors import DeniedError, RejectedError, TooLargeError, UnavailableError
from dbtol.delivery.transports.senders import EventSender

_log = logging.getLogger("openlineage.dbt.kafka")
_PROBE_SECONDS = 5
_POLL_SECONDS = 0.05
_TOO_LARGE = ("MSG_SIZE_TOO_LARGE", "RECORD_LIST_TOO_LARGE")
_REJECTED = ("INVALID_RECORD", "INVALID_MSG")


class _Job(msgspec.Struct):
    namespace: str
    name: str


class _Ancestor(msgspec.Struct):
    job: _Job
    root: "_Ancestor | None" = None


class _Facets(msgspec.Struct):
    parent: _Ancestor | None = None


class _Run(msgspec.Struct):
    facets: _Facets = msgspec.field(default_factory=_Facets)


class _Event(msgspec.Struct):
    job: _Job
    run: _Run


class ProducerErrors:
    """The producer's last error. It retries for minutes before it gives one about a message."""

    def __init__(self) -> None:
        self.last: Any = None

    def producer_config(self, users: Mapping[str, Any]) -> dict[str, Any]:
        # Without a logger, librdkafka writes to stderr on every failed connection.
        quiet = logging.getLogger("openlineage.dbt.kafka.librdkafka")
        quiet.disabled = not _log.isEnabledFor(logging.DEBUG)
        return {"logger": quiet, "error_cb": self._note, "linger.ms": 1, "socket.nagle.disable": True, **users}

    def _note(self, error: Any) -> None:
        if error.name() != "_ALL_BROKERS_DOWN" or self.last is None:
            self.last = error


class KafkaSender(EventSender):
    concurrent = True

    def __init__(self, create: Callable[[], KafkaTransport], errors: ProducerErrors) -> None:
        self._create = create
        self._errors = errors
        transport = create()
        self.topic = transport.topic
        self._message_key = transport.message_key
        self._transport: KafkaTransport | None = transport
        self._poller: threading.Thread | None = None
        self._closing = threading.Event()

    @property
    def background_error(self) -> str | None:
        return str(self._errors.last.str()) if self._errors.last else None

    async def send(self, body: bytes) -> None:
        from confluent_kafka import KafkaException

        loop = asyncio.get_running_loop()
        report: asyncio.Future[Any] = loop.create_future()

        def settle(error: Any) -> None:
            if not report.cancelled():
                report.set_result(error)

        def on_delivery(error: Any, _: object) -> None:
            loop.call_soon_threadsafe(settle, error)

        try:
            self._producer().produce(self.topic, body, self._message_key or _key(body), on_delivery=on_delivery)
        except KafkaException as refused:
            report.set_result(refused.args[0])
        if error := await report:
            name, reason = error.name(), f"Kafka: {error.str()}"
            if name in _TOO_LARGE + _REJECTED:
                raise (TooLargeError if name in _TOO_LARGE else RejectedError)(reason)
            raise (DeniedError if "AUTH" in name else UnavailableError)(reason)
        self._errors.last = None

    async def probe(self) -> str:
        from confluent_kafka import KafkaException

        try:
            brokers = self._producer().list_topics(timeout=_PROBE_SECONDS).brokers
        except KafkaException as error:
            raise UnavailableError(self.background_error or error.args[0].str()) from error
        return f"answers, with {len(brokers)} of its brokers known"

    async def close(self) -> None:
        transport, self._transport = self._transport, None
        if self._poller:
            self._closing.set()
            self._poller.join()
            self._poller = None
            self._closing.clear()
        if transport:
            producer: Any = transport.producer
            # What the broker has not confirmed is in the outbox, and must not arrive after later events.
            with suppress(Exception):
                producer.purge()
                producer.poll(0)
            # librdkafka's threads end with the last reference to the producer.
            transport.producer = None

    def _producer(self) -> Any:
        self._transport = self._transport or self._create()
        if self._poller is None:
            arguments = [self._transport.producer]
            self._poller = threading.Thread(target=self._poll, args=arguments, name="dbt-ol Kafka", daemon=True)
            self._poller.start()
        return self._transport.producer

    def _poll(self, producer: Any) -> None:
        """Delivery reports and errors reach their callbacks only in here."""
        while not self._closing.is_set():
            producer.poll(_POLL_SECONDS)


def _key(body: bytes) -> str:
    """As the client keys it: by root job, which puts a whole invocation in one partition."""
    event = msgspec.json.decode(body, type=_Event)
    parent = event.run.facets.parent
    job = (parent.root or parent).job if parent else event.job
    return f"run:{job.namespace}/{job.name}"
