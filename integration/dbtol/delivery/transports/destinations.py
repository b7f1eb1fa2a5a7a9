"""The client's transport settings, as the places that events must reach. A composite's children stand alone."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import orjson
from attrs import evolve, field, frozen
from openlineage.client.serde import Serde
from openlineage.client.transport import get_default_factory
from openlineage.client.utils import import_from_string

from dbtol.dbt.project.profile import credentials_in
from dbtol.delivery.transports.client_events import to_client_event
from dbtol.delivery.transports.senders import ConsoleSender, EventSender, FallbackSender, FileSender, TransportSender
from dbtol.errors import DbtOlError
from dbtol.messages import log

Config = Mapping[str, Any]
_CREDENTIAL = re.compile(r"(?i)auth|key|token|secret|pass|cookie|credential|signature")


@frozen
class Destination:
    # For people. Free of credentials.
    label: str
    # Tells the outbox which waiting events are meant for it. Stays the same when only credentials change.
    key: str
    sender: EventSender
    # Applied before an event is stored, since a transformer may be there to redact. None drops the event.
    transforms: tuple[Callable[[bytes], bytes | None], ...] = ()
    # A short digest of them, with the key. Empty if it has none.
    credentials: str = ""
    _warnings_given: set[str] = field(factory=set, eq=False)

    def warn_once(self, message: str, *details: object) -> None:
        """The first `%s` of the message is the label."""
        if message not in self._warnings_given:
            self._warnings_given.add(message)
            log.warning(message, self.label, *details)


def destinations_of(config: Config) -> Iterator[Destination]:
    kind = _kind(str(_required(config, "type", "a transport")))
    if kind == "composite":
        yield from _composite(config)
    elif kind == "transform":
        transform = _transform(config)
        for inner in destinations_of(_required(config, "transport", "the transform transport")):
            yield evolve(inner, transforms=(transform, *inner.transforms))
    elif kind != "noop":
        yield _with_credentials(_BUILDERS.get(kind, _other)({**config, "type": kind}), config)


def _with_credentials(destination: Destination, config: Config) -> Destination:
    found = sorted(set(credentials_in(config)))
    return evolve(destination, credentials=_digest(destination.key, found)[:8]) if found else destination


def _required(config: Config, key: str, whose: str) -> Any:
    if not (isinstance(config, Mapping) and config.get(key) is not None):
        raise DbtOlError(f"{whose} has no `{key}`")
    return config[key]


def _kind(typed: str) -> str:
    """The client's own name for the transport, or the path of a class of the user's."""
    if typed.startswith("openlineage.client."):
        return str(import_from_string(typed).kind)
    if "." in typed:
        return typed
    known = sorted(get_default_factory().transports)
    if (kind := typed.strip().lower()) not in known:
        raise DbtOlError(f"the transport's `type` is {typed!r}, which is none of {', '.join(known)} or a class's path")
    return kind


def _create(config: Config) -> Any:
    return get_default_factory().create(dict(config))


def _destination(label: str, sender: EventSender, *identity: object) -> Destination:
    return Destination(label, _digest(label, *identity)[:16], sender)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def _without_credentials(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {key: _without_credentials(part) for key, part in value.items() if not _CREDENTIAL.search(str(key))}


def _bare_url(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", url)


def _composite(config: Config) -> Iterator[Destination]:
    children = config.get("transports") or ()
    children = [child for child in (children.values() if isinstance(children, dict) else children) if child]
    if not children:
        raise DbtOlError("the composite transport has no `transports`")
    if config.get("sort_transports"):
        children.sort(key=lambda child: -int(child.get("priority", 0)))
    found = [destination for child in children for destination in destinations_of(child)]
    if config.get("continue_on_success", True) or len(found) < 2:
        yield from found
    else:
        sender = FallbackSender([_TransformingSender(each) if each.transforms else each.sender for each in found])
        label = " or ".join(each.label for each in found)
        yield _with_credentials(_destination(label, sender, [each.key for each in found]), config)


def transformed(destination: Destination, body: bytes) -> bytes | None:
    for transform in destination.transforms:
        if (changed := transform(body)) is None:
            return None
        body = changed
    return body


class _TransformingSender(EventSender):
    """Which fallback takes an event is not known until it is sent, so their transformers run then."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination

    async def send(self, body: bytes) -> None:
        if changed := transformed(self._destination, body):
            await self._destination.sender.send(changed)

    async def probe(self) -> str:
        return await self._destination.sender.probe()

    async def close(self) -> None:
        await self._destination.sender.close()


def _transform(config: Config) -> Callable[[bytes], bytes | None]:
    transformer = _create({**config, "type": "transform", "transport": {"type": "noop"}}).transformer

    def transform(body: bytes) -> bytes | None:
        event = transformer.transform(to_client_event(orjson.loads(body)))
        return None if event is None else Serde.to_json(event).encode()

    return transform


def _http(config: Config) -> Destination:
    # The async transport hides which events it lost, and our own sending is concurrent already.
    return _through_http(_create({**config, "type": "http"}))


def _through_http(transport: Any) -> Destination:
    from dbtol.delivery.transports.http import HttpSender, proxy_for

    url = urljoin(transport.url, transport.endpoint)
    query = [part for part in url.partition("?")[2].split("&") if not _CREDENTIAL.search(part.partition("=")[0])]
    headers = _without_credentials(transport.config.custom_headers)  # One may name the tenant.
    # aiohttp does not speak SOCKS, and the client does where PySocks is installed.
    needs_socks = (proxy_for(url) or "").startswith("socks")
    sender = TransportSender(lambda: transport) if needs_socks else HttpSender(transport, url)
    return _destination(_bare_url(url), sender, query, headers)


def _kafka(config: Config) -> Destination:
    from importlib.util import find_spec

    from dbtol.delivery.transports.kafka import KafkaSender, ProducerErrors

    if find_spec("confluent_kafka") is None:
        raise ValueError("the Kafka transport needs the extra `dbt-ol[kafka]`")
    errors = ProducerErrors()
    producer = _required(config, "config", "the Kafka transport")
    sender = KafkaSender(partial(_create, {**config, "config": errors.producer_config(producer)}), errors)
    brokers = producer.get("bootstrap.servers") or producer.get("metadata.broker.list")
    return _destination(f"Kafka topic {sender.topic} at {brokers}", sender)


def _file(config: Config) -> Destination:
    checked = _create(config).config
    if checked.filesystem or "://" in checked.log_file_path:
        return _destination(_bare_url(checked.log_file_path), TransportSender(partial(_create, config)))
    # A scheduler may delete the working directory under us.
    path = Path(checked.log_file_path).absolute()
    if checked.append:
        return _destination(str(path), FileSender(path))
    return _destination(f"{path}-*.json", TransportSender(partial(_create, {**config, "log_file_path": str(path)})))


def _other(config: Config) -> Destination:
    # Google's transport would send dbt's events from a background task, whose failures nobody sees.
    synchronous: Config = {"async_transport_rules": {}} if config["type"] == "gcplineage" else {}
    sender = TransportSender(partial(_create, {**config, **synchronous}))
    return _destination(f"the {config['type']} transport", sender, _without_credentials(config))


_BUILDERS: dict[str, Callable[[Config], Destination]] = {
    "http": _http,
    "async_http": _http,
    "datadog": lambda config: _through_http(_create(config).http),
    "kafka": _kafka,
    "msk-iam": _kafka,
    "file": _file,
    "console": lambda _: _destination("the console", ConsoleSender()),
}
