"""Sends the runs of a location, each once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from attrs import define, field
from filelock import FileLock, Timeout

from dbtol.dbt.options import Options
from dbtol.dbt.version_options import local_options
from dbtol.delivery.replay.run_folder import check_sendable, connected_client, is_sendable, send_run
from dbtol.delivery.results import DeliveryResult
from dbtol.delivery.sending.worker import send_backlog
from dbtol.errors import ArtifactError, DbtOlError, ProjectError
from dbtol.locations import RunLocation
from dbtol.locations.base import STATE_COMMAND, fingerprint
from dbtol.messages import hide, log
from dbtol.model import Run
from dbtol.runfolders.target_and_namespace import identify
from dbtol.secrets.origins import ProjectSecrets
from dbtol.secrets.replay import secrets_from_env
from dbtol.settings import Settings
from dbtol.settings.home import make_private


@define
class LocationReplay:
    address: str
    runs: int = 0
    broken: int = 0
    # Folders that we did not get to, because the backend stopped taking events.
    left: int = 0
    totals: dict[str, DeliveryResult] = field(factory=dict)

    def add(self, results: list[DeliveryResult]) -> None:
        for result in results:
            earlier = self.totals.get(result.destination)
            self.totals[result.destination] = result.after(earlier) if earlier else result

    @property
    def is_stuck(self) -> bool:
        return any(result.error for result in self.totals.values())


class _SentRuns:
    """One line a folder that is dealt with. A run may be in two folders, so its id is kept too."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.folders: dict[str, str] = {}
        self.run_ids: set[str | None] = set()
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(msgspec.DecodeError):  # cut short by a kill
                name, self.folders[name], run_id = msgspec.json.decode(line, type=tuple[str, str, str | None])
                self.run_ids.add(run_id)

    def add(self, name: str, version: str, run_id: str | None) -> None:
        self.run_ids.add(run_id)
        with open(self._path, "ab") as file:
            file.write(b"\n" + msgspec.json.encode((name, version, run_id)))


@contextmanager
def _open_sent_runs(
    location: RunLocation, backends: list[str], settings: Settings, *, again: bool
) -> Iterator[_SentRuns]:
    try:
        path = make_private(settings.home / "sent-1") / f"{fingerprint((location.address, backends))}.jsonl"
        with FileLock(path.with_suffix(".lock"), timeout=0):
            if again:
                path.unlink(missing_ok=True)
            yield _SentRuns(path)
    except Timeout:
        raise DbtOlError(f"another dbt-ol is sending the runs of {location.address}") from None
    except OSError as error:
        raise DbtOlError(
            f"cannot record which runs were sent: {error}", hint=f"Set {Settings.home_folder.name}."
        ) from error


def send_new_runs(
    location: RunLocation, options: Options, progress: Callable[[int, int], None], *, again: bool
) -> LocationReplay:
    settings = options.settings
    client, replay = connected_client(settings), LocationReplay(location.address)
    with _open_sent_runs(
        location, sorted(each.key for each in client.destinations), settings, again=again
    ) as sent_runs:
        waiting = [
            each for each in location.folders(sent_runs.folders).items() if sent_runs.folders.get(each[0]) != each[1]
        ]
        backlogs = [send_backlog(destination, settings) for destination in client.destinations]
        replay.add([each for each in backlogs if each.sent or each.rejected or each.error])
        for done, (name, version) in enumerate(waiting):
            if replay.is_stuck:
                replay.left = len(waiting) - done
                break
            progress(done, len(waiting))
            try:
                run = None if name.endswith(f"/{STATE_COMMAND}") else location.read(name)
            except ArtifactError as error:
                log.warning("%s", error)
                replay.broken += 1
                continue
            run_id = run.invocation.run_id if run and is_sendable(run) else None
            if run and run_id and run_id not in sent_runs.run_ids:
                check_sendable(run, location.address)
                run, secrets = _identified_here(run, options)
                replay.add(send_run(run, client, secrets, options))
                replay.runs += 1
            if not any(result.lost for result in replay.totals.values()):
                sent_runs.add(name, version, run_id)
    return replay


def _identified_here(run: Run, options: Options) -> tuple[Run, ProjectSecrets]:
    """A run of plain dbt is named by the local project's profile, if this is that project."""
    if run.invocation.job is None:
        try:
            named, profile = identify(run, options)
        except ProjectError as error:
            if any(map(options.flag, ("--project-dir", "--profiles-dir", "--profile", "--target"))):
                raise
            log.debug("no local profile names the run's tables: %s", error)
        else:
            if named.invocation.project_name == run.invocation.project_name:
                hide(profile.secrets.name)
                return named, profile.secrets
    return run, secrets_from_env(run, local_options(options).env)
