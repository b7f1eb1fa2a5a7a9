"""Sends through the client's Kafka producer, and waits for the broker's word, which the client's `emit` ignores."""

import logging
import threading
from collections.abc import Mapping
from queue import SimpleQueue
from typing import Any

import msgspec
from openlineage.client.transport.kafka import KafkaTransport

from dbtol.delivery.faults import DeniedError, RejectedError, TooLargeError, UnavailableError

_log = logging.getLogger("openlineage.dbt.kafka")
_PROBE_SECONDS = 5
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


class Trouble:
    """The producer's last complaint. It retries for minutes before it gives one about a message."""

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


class KafkaSender:
    concurrent = True

    def __init__(self, transport: KafkaTransport, trouble: Trouble) -> None:
        self._transport = transport
        self._producer: Any = transport.producer
        self._trouble = trouble
        threading.Thread(target=self._serve_reports, daemon=True).start()

    @property
    def trouble(self) -> str | None:
        return self._trouble.last and str(self._trouble.last.str())

    def send(self, body: bytes) -> None:
        from confluent_kafka import KafkaException

        report: SimpleQueue[Any] = SimpleQueue()
        try:
            self._producer.produce(
                self._transport.topic,
                body,
                self._transport.message_key or _key(body),
                on_delivery=lambda error, _: report.put(error),
            )
        except KafkaException as refused:
            report.put(refused.args[0])
        if error := report.get():
            name, reason = error.name(), f"Kafka: {error.str()}"
            if name in _TOO_LARGE + _REJECTED:
                raise (TooLargeError if name in _TOO_LARGE else RejectedError)(reason)
            raise (DeniedError if "AUTH" in name else UnavailableError)(reason)
        self._trouble.last = None

    def probe(self) -> str:
        from confluent_kafka import KafkaException

        try:
            brokers = self._producer.list_topics(timeout=_PROBE_SECONDS).brokers
        except KafkaException as error:
            raise UnavailableError(self.trouble or error.args[0].str()) from error
        return f"answers, with {len(brokers)} of its brokers known"

    def _serve_reports(self) -> None:
        while True:
            self._producer.poll(0.5)


def _key(body: bytes) -> str:
    """As the client keys it: by root job, which puts a whole invocation in one partition."""
    event = msgspec.json.decode(body, type=_Event)
    parent = event.run.facets.parent
    job = (parent.root or parent).job if parent else event.job
    return f"run:{job.namespace}/{job.name}"
