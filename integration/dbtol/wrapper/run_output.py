"""Where a wrapped run goes: its events to the backend, and its run folder to the archive."""

import time
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from dbtol.dbt.options import Options
from dbtol.delivery.outbox.lost_events import record_loss
from dbtol.delivery.publisher import Publisher
from dbtol.delivery.results import DeliveryResult, summary
from dbtol.delivery.transports.openlineage_client import Client, ClientConfigError
from dbtol.events.job_names import job_for
from dbtol.locations.archive_upload import Upload, queue_upload, start_upload
from dbtol.messages import log
from dbtol.model import Invocation, SecretUse
from dbtol.runfolders.archive import EVENTS, ArchiveEntry, archive_folder
from dbtol.secrets import Secrets
from dbtol.settings import Settings
from dbtol.wording import counted
from dbtol.wrapper.error_boundary import never_fails_dbt

_NOT_ARCHIVED = "the run is not archived, so the catalog will not know of it"
_NOT_UPLOADED = "the run is not uploaded"


def archive_without_artifacts(invocation: Invocation, options: Options, give_up: Callable[[], bool]) -> None:
    """For a run that ended before we could follow it. The invocation must be free of secrets."""
    job = job_for(invocation, options)
    output = RunOutput(invocation.started_at, job.name, Secrets(), options.settings, sends_events=False)
    output.archive(replace(invocation, job=job, secret_use=SecretUse(is_complete=True)), dict)
    if summary := output.finish(time.monotonic(), give_up):
        log.info("%s", summary)


class RunOutput:
    def __init__(
        self, started_at: datetime, job_name: str, secrets: Secrets, settings: Settings, *, sends_events: bool
    ) -> None:
        self._settings = settings
        self.deliveries: list[DeliveryResult] = []
        self._entry: ArchiveEntry | None = None
        self._upload: Upload | None = None
        self._why_not_sent = "no backend is configured"
        self._keeps_events = False
        self._settings_failed = False
        self._archive_fault: OSError | None = None
        with never_fails_dbt(_NOT_ARCHIVED):
            try:
                if folder := archive_folder(settings):
                    self._entry = ArchiveEntry(folder, started_at, settings)
            except OSError as error:
                self._archive_fault = error
        if self._entry:
            with never_fails_dbt(_NOT_UPLOADED):
                queue_upload(self._entry.folder, settings)
        self.publisher = self._publisher(job_name, secrets) if sends_events else None

    def _publisher(self, job_name: str, secrets: Secrets) -> Publisher:
        try:
            client = Client(self._settings)
        except ClientConfigError as error:
            log.warning("%s", error)
            self._why_not_sent = "the backend's settings do not work"
            self._settings_failed = True
            client = Client(self._settings, connect=False)
        if client.is_configured:
            self._why_not_sent = "the transport is noop"
        publisher = Publisher(client, job_name, secrets, keep=None if client.is_configured else self._keep)
        self._keeps_events = not client.is_configured
        return publisher

    def note_progress(self, invocation: Invocation, journal_lines: bytes) -> None:
        self._write(lambda entry: entry.note_progress(invocation, journal_lines))

    def _keep(self, event: bytes) -> None:
        self._write(lambda entry: entry.add_event(event))

    def _write(self, write: Callable[[ArchiveEntry], None]) -> None:
        if self._entry:
            try:
                write(self._entry)
            except OSError as error:
                self._entry.discard()
                self._entry, self._archive_fault = None, error

    def archive(self, invocation: Invocation, artifacts: Callable[[], Mapping[str, bytes]]) -> None:
        entry, self._entry = self._entry, None
        with never_fails_dbt(_NOT_ARCHIVED):
            if self._archive_fault:
                raise self._archive_fault
            if entry:
                entry.complete(invocation, artifacts)
                self._entry = entry
        if self._entry:
            with never_fails_dbt(_NOT_UPLOADED):
                self._upload = start_upload(self._entry.folder, self._settings)

    @property
    def archive_folder(self) -> Path | None:
        return self._entry.folder if self._entry else None

    def finish(self, dbt_ended: float, give_up: Callable[[], bool]) -> str | None:
        """The last line: where the events and the run went."""
        parts = (self._finish_events(dbt_ended, give_up), self._upload.finish(give_up) if self._upload else None)
        return "; ".join(filter(None, parts)) or None

    def _finish_events(self, dbt_ended: float, give_up: Callable[[], bool]) -> str | None:
        if self.publisher is None:
            return None
        self.deliveries = results = self.publisher.finish(dbt_ended + self._settings.drain_timeout, give_up)
        log.debug("delivery ended %.2f s after dbt", time.monotonic() - dbt_ended)
        if self._settings_failed or any(result.lost for result in results):
            record_loss(self._settings)
        if results:
            return summary(results, self._settings)
        count = counted(self.publisher.count, "event")
        if self._entry and self._keeps_events:
            return f"{self._why_not_sent}, so wrote {count} to {self._entry.folder / EVENTS}"
        return (
            f"{self._why_not_sent}{', and there is no archive' if self._keeps_events else ''}, so {count} went nowhere"
        )
