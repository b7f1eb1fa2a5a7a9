"""The OpenLineage client reads the configuration and says what to add to events. We do the sending."""

import json
import os
from datetime import datetime, timezone
from pathlib import Path
from typing import Any
from uuid import UUID

import orjson
from openlineage.client import OpenLineageClient
from openlineage.client.client import OpenLineageConfig
from openlineage.client.event_v2 import Job, Run, RunEvent
from openlineage.client.serde import Serde
from openlineage.client.transport.noop import NoopConfig, NoopTransport

from dbtol.dbt.project.profile import credentials_in
from dbtol.dbt.project.project_file import read_yaml
from dbtol.delivery.transports.client_events import to_client_event
from dbtol.delivery.transports.destinations import Destination, destinations_of
from dbtol.errors import DbtOlError, ProjectError
from dbtol.events.facets import PRODUCER, Json
from dbtol.messages import hide, log, one_line
from dbtol.secrets import Secrets
from dbtol.settings import Settings

_NO_CONFIG = OpenLineageConfig()


class ClientConfigError(DbtOlError):
    def __init__(self, cause: Exception) -> None:
        theirs = f"{type(cause).__name__}: {one_line(cause.__cause__ or cause)}"
        reason = cause.message if isinstance(cause, DbtOlError) else theirs
        super().__init__(f"the OpenLineage client's settings do not work: {reason}")


class Client:
    """With no backend configured it has no destinations. Without `connect`, it reads no transport settings at all.

    The OpenLineage client reads and writes the process's own environment, so the Python API sends from a subprocess.
    """

    def __init__(self, settings: Settings, *, connect: bool = True) -> None:
        self.settings = settings
        try:
            configured = _configured_client(settings) if connect else None
            self._client = configured or _Unconfigured(transport=NoopTransport(NoopConfig()))
            transport = _transport_config(configured, settings) if configured else None
            self.secrets = Secrets(credentials_in(transport))
            hide(self.secrets.text)
            self.is_configured = transport is not None
            self.destinations: list[Destination] = list(destinations_of(transport)) if transport else []
            self._additions = self._what_emit_adds()
        except Exception as error:  # The settings can name anybody's classes.
            raise ClientConfigError(error) from error

    def as_emitted(self, event: Json) -> Json | None:
        """The event as `client.emit` would hand it to its transport, or None if a filter drops it."""
        if self._client.config.filters and self._client.filter_event(_minimal_event(event["job"]["name"])) is None:
            return None
        for part, added in self._additions.items():
            facets = event[part]["facets"]
            tags = (
                {"tags": _with_tags(facets["tags"], added["tags"]["tags"])}
                if "tags" in facets and "tags" in added
                else {}
            )
            facets |= added | tags
        if self._client.config.dataset.reducing_enabled:
            return Serde.to_dict(self._client.reduce_datasets(to_client_event(orjson.loads(orjson.dumps(event)))))
        return event

    def _what_emit_adds(self) -> dict[str, Json]:
        client = self._client
        event = client.update_event_tags_facets(client.add_environment_facets(_minimal_event("probe")))
        parts = Serde.to_dict(client.add_source_code_location_facet(event))
        disabled = self.settings.disabled_facets
        return {
            part: {name: facet for name, facet in parts[part].get("facets", {}).items() if name not in disabled}
            for part in ("run", "job")
        }


class _Unconfigured(OpenLineageClient):
    @property
    def config(self) -> OpenLineageConfig:
        return _NO_CONFIG


class _Configured(OpenLineageClient):
    """The client logs a traceback for a broken file, which quotes its lines, and then goes on without it."""

    file_error: ProjectError | None = None

    def _get_config_file_content(self, config_path: str) -> dict[str, Any]:  # type: ignore[override]
        try:
            return read_yaml(Path(config_path), may_be_empty=True)
        except ProjectError as error:
            self.file_error = error
            return {}


def _configured_client(settings: Settings) -> _Configured:
    client = _Configured(transport=NoopTransport(NoopConfig()))
    if _own_transport(client) is None and (path := settings.airflow_config_path):
        return _Configured(transport=NoopTransport(NoopConfig()), config=read_yaml(path))
    return client


def _transport_config(client: _Configured, settings: Settings) -> dict[str, Any] | None:
    """None only where nobody has tried to configure one."""
    airflows = settings.airflow_transport
    if transport := _own_transport(client) or (json.loads(airflows) if airflows else None):
        if client.file_error:
            log.warning("going on without %s", client.file_error)
        return transport
    if client.file_error:
        raise DbtOlError(client.file_error.message)
    if client.config.transport:
        raise DbtOlError("the transport has no `type`")
    if (path := os.environ.get("OPENLINEAGE_CONFIG")) and not os.path.isfile(path):
        raise DbtOlError(f"OPENLINEAGE_CONFIG names {path}, which is not a file")
    return None


def _own_transport(client: OpenLineageClient) -> dict[str, Any] | None:
    """In the client's order: a transport with a type, else OPENLINEAGE_URL."""
    if (transport := client.config.transport) and transport.get("type"):
        return transport
    if not (url := os.environ.get("OPENLINEAGE_URL")):
        return None
    key = os.environ.get("OPENLINEAGE_API_KEY")
    auth = {"auth": {"type": "api_key", "apiKey": key}} if key else {}
    return {"type": "http", "url": url, "endpoint": os.environ.get("OPENLINEAGE_ENDPOINT", "api/v1/lineage"), **auth}


def _minimal_event(job_name: str) -> RunEvent:
    now = datetime.now(timezone.utc).isoformat()
    return RunEvent(eventTime=now, producer=PRODUCER, run=Run(str(UUID(int=0))), job=Job("dbt", job_name))


def _with_tags(ours: Json, theirs: list[Json]) -> Json:
    """A configured tag replaces ours of the same key in any case, and takes over its spelling."""
    spelling = {tag["key"].lower(): tag["key"] for tag in ours["tags"]}
    replaced = {tag["key"].lower() for tag in theirs}
    kept = [tag for tag in ours["tags"] if tag["key"].lower() not in replaced]
    return ours | {"tags": kept + [tag | {"key": spelling.get(tag["key"].lower(), tag["key"])} for tag in theirs]}
