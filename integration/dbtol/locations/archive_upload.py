"""Copies archived runs to a remote archive, and tells the catalog. What fails is tried again after a later run."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dbtol.dbt.artifacts.delta import BASE_NAME, BASES_FOLDER
from dbtol.dbt.artifacts.files import MANIFEST
from dbtol.errors import DbtOlError
from dbtol.messages import log, one_line
from dbtol.runfolders.archive import RUN_NAME, is_under_way, remote_archive
from dbtol.runfolders.invocation_record import RECORD
from dbtol.settings import Settings
from dbtol.settings.home import make_private

if TYPE_CHECKING:
    from dbtol.locations.s3_and_onelake import Store

_POLL_SECONDS = 0.05
# A lifecycle rule removes objects by age, so a base that new runs still use is written again.
_BASE_RENEWED_AFTER_SECONDS = 24 * 3600
_WEBHOOK_SECONDS = 10
_WEBHOOK_PAUSES = (0.0, 0.5, 1.5)
# Other tools take a manifest for a whole folder, and the catalog waits for the record.
_LAST = (f"{MANIFEST}.gz", RECORD)


def start_upload(folder: Path, settings: Settings) -> "Upload | None":
    """None unless there is a remote archive or a webhook."""
    return Upload(folder, settings) if remote_archive(settings) or settings.webhook_url else None


def queue_upload(folder: Path, settings: Settings) -> None:
    """Call it as the run begins, so that a later run uploads the folder if this one is killed."""
    if address := remote_archive(settings):
        (_waiting_folder(address, settings) / folder.name).touch()


def _waiting_folder(address: str, settings: Settings) -> Path:
    """It has an empty file for each run that this address still lacks. Projects that share a home may not share it."""
    from dbtol.locations.base import fingerprint

    return make_private(settings.home / "uploads-1" / fingerprint(address.rstrip("/")))


class Upload:
    """Works in a thread that we can walk away from, since a credential helper or a server may hang."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self._settings = settings
        self._folder = folder
        self._address = remote_archive(settings)
        self._seconds = settings.upload_timeout
        self._deadline = time.monotonic() + self._seconds
        self._uploaded_to: str | None = None
        self._older = 0
        self._fault: str | None = None
        self._webhook: str | None = None
        if self._address:
            self._waiting = _waiting_folder(self._address, settings)
            queue_upload(folder, settings)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def finish(self, give_up: Callable[[], bool]) -> str:
        """Where the run went, for the last line."""
        while self._thread.is_alive() and time.monotonic() < self._deadline and not give_up():
            self._thread.join(_POLL_SECONDS)
        late = "interrupted" if give_up() else f"not done within {self._seconds:g} s"
        if self._address and not self._uploaded_to:
            return f"did not upload the run ({self._fault or late}), so kept it in {self._folder} for the next run"
        parts = []
        if self._address:
            older = f" and {self._older} earlier" if self._older else ""
            parts.append(f"uploaded the run{older} to {self._uploaded_to}")
            if self._fault or (self._thread.is_alive() and self._earlier()):
                parts.append(f"earlier runs still wait ({self._fault or late})")
        if self._settings.webhook_url:
            parts.append(self._webhook or f"did not notify the catalog ({late})")
        return "; ".join(parts)

    def _work(self) -> None:
        try:
            if self._address:
                self._upload(self._address)
            else:
                self._tell()
        except Exception as error:  # noqa: BLE001  Nothing here may reach dbt's user as a traceback.
            log.debug("the upload failed", exc_info=True)
            self._fault = one_line(error if isinstance(error, DbtOlError | OSError) else repr(error))

    def _upload(self, address: str) -> None:
        from dbtol.locations.kinds import kind_of, open_store

        store = open_store(address, kind_of(address).from_variables(self._settings), self._settings)

        def put(folder: Path) -> None:
            for path in sorted(folder.iterdir(), key=lambda each: [each.name == name for name in reversed(_LAST)]):
                is_base = BASE_NAME.fullmatch(path.name)
                key = f"{BASES_FOLDER if is_base else folder.name}/{path.name}"
                if not (is_base and _is_recent(store, key)):
                    with store.errors("written"):
                        store.client.put(key, path)
            (self._waiting / folder.name).unlink(missing_ok=True)

        put(self._folder)
        self._uploaded_to = store.address
        self._tell()
        for name in self._earlier():
            if (folder := self._folder.with_name(name)).is_dir():
                put(folder)
                self._older += 1
            else:
                log.warning("the run %s was removed from %s before it could be uploaded", name, folder.parent)
                (self._waiting / name).unlink(missing_ok=True)
        if self._older:
            self._tell()

    def _earlier(self) -> list[str]:
        with suppress(OSError):
            names = filter(RUN_NAME.fullmatch, os.listdir(self._waiting))
            return sorted(each for each in names if not is_under_way(self._folder.with_name(each)))
        return []

    def _tell(self) -> None:
        if url := self._settings.webhook_url:
            try:
                _call_webhook(url, self._folder.name, self._settings)
                self._webhook = "notified the catalog"
            except DbtOlError as error:
                self._webhook = f"did not notify the catalog ({error}), whose next sync will find the run"


def _is_recent(store: "Store", key: str) -> bool:
    # The credentials may allow writing alone.
    with suppress(DbtOlError, FileNotFoundError), store.errors():
        return time.time() - store.client.head(key)["last_modified"].timestamp() < _BASE_RENEWED_AFTER_SECONDS
    return False


def _call_webhook(typed_url: str, folder: str, settings: Settings) -> None:
    import requests

    from dbtol.locations.http import Bearer, root_cause, service_url

    url = service_url(typed_url, Settings.webhook_url.name, plain_http=True)
    if not (secret := settings.webhook_secret):
        raise DbtOlError(f"{Settings.webhook_secret.name} is not set")
    auth, body = Bearer(secret, Settings.webhook_secret.name), {"event": "run.archived", "folder": folder}
    for pause in _WEBHOOK_PAUSES:
        time.sleep(pause)
        try:
            answer = requests.post(url, json=body, auth=auth, timeout=_WEBHOOK_SECONDS, allow_redirects=False)
        except requests.RequestException as error:
            raise DbtOlError(f"{url}: {root_cause(error)}") from None
        if answer.status_code < 500:
            break
    if answer.status_code == 401:
        raise DbtOlError(f"{url} refuses {Settings.webhook_secret.name}")
    if answer.status_code >= 300:
        raise DbtOlError(f"{url} answers {answer.status_code}")
