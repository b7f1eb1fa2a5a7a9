"""Imports what is new in a location."""

from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from attrs import define, field
from sqlalchemy import Connection, delete, select
from sqlalchemy.exc import DataError

from dbtol.catalog.errors import StoreError
from dbtol.catalog.fields import sync_fields
from dbtol.catalog.ingest.lineage_upgrade import retrace_outdated
from dbtol.catalog.projects.cross_project_links import link_warnings
from dbtol.catalog.projects.environments import list_projects, location_key, read_projects
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, batches, storable, upsert
from dbtol.catalog.store.documents import Record
from dbtol.errors import ArtifactError, DbtOlError
from dbtol.locations import ArchiveLocation, LocationError, RunLocation
from dbtol.messages import log, one_line
from dbtol.model import Run
from dbtol.runfolders.archive import archive_folder
from dbtol.secrets.origins import ProjectSecrets
from dbtol.settings import Settings

if TYPE_CHECKING:
    from dbtol.catalog.ingest.run_batches import RunBatch

# A folder's key in the table of folders.
_Mark = dict[str, str]
Progress = Callable[[int, int], None]
# Is called within the transaction that imports a new run.
OnNew = Callable[[Connection, Run], None]


class SyncedFolder(Record, frozen=True):
    """What became of one run folder."""

    folder: str
    # `new`, `known` (the run was there, and what it added is now too), `described` (nothing was built), `ci`, `broken`.
    outcome: str
    project: str | None = None
    environment: str | None = None
    invocation_id: str | None = None
    problem: str | None = None


def skipped(synced: Iterable[SyncedFolder]) -> list[str]:
    """A warning for each broken folder. Most problems name the folder themselves."""
    broken = ((each.folder, each.problem) for each in synced if each.problem)
    return [f"skipped {'a run folder' if folder in problem else folder}: {problem}" for folder, problem in broken]


def bring_up_to_date(database: Database, progress: Progress | None = None, *, retry: bool = False) -> None:
    """What a front end does before it answers: it traces what an older dbt-ol stored, and imports the new runs."""
    retrace_outdated(database)
    import_archive(database, progress, retry=retry)


def import_archive(database: Database, progress: Progress | None = None, *, retry: bool = False) -> None:
    """A broken run folder, or an archive that cannot be read, gives a warning."""
    try:
        for warning in skipped(sync_archive(database, progress, retry=retry)):
            log.warning("%s", warning)
    except ArtifactError as error:
        log.warning("going on without the archive: %s", error)


def sync_archive(database: Database, progress: Progress | None = None, *, retry: bool = False) -> list[SyncedFolder]:
    """Each run goes to the project of its dbt project's name. Without `retry`, a broken folder is reported once."""
    archive = archive_folder(database.settings)
    synced = sync_location(database, ArchiveLocation(archive), retry=retry, progress=progress) if archive else []
    changed = {each.project for each in synced}
    for project in list_projects(database) if changed else ():
        for warning in after_sync(database, project.id) if project.name in changed else ():
            log.warning("%s: %s", project.name, warning)
    return synced


def after_sync(database: Database, project_id: int) -> list[str]:
    """What follows every sync and every change of a project's settings. Returns warnings."""
    with database.reading() as connection:
        warnings = link_warnings(connection, project_id)
    return warnings + sync_fields(database, project_id)


def sync_location(
    database: Database,
    location: RunLocation,
    project: str | None = None,
    environment: str | None = None,
    *,
    retry: bool = False,
    progress: Progress | None = None,
    on_new: OnNew | None = None,
) -> list[SyncedFolder]:
    """Reads only the folders whose fingerprint is new and, with `retry`, those that were broken."""
    key = location_key(project, location.address)
    with database.reading() as connection:
        seen = _seen(connection, key, retry)
        # A location that has been read before may rename its dbt project.
        held = _dbt_projects(connection, project) if project and not seen else set()
    listed = location.folders(seen)
    waiting = [name for name, fingerprint in listed.items() if seen.get(storable(name)) != fingerprint]
    importer = _Importer(database, location, project, environment, held, on_new)
    for done, name in enumerate(waiting):
        if progress:
            progress(done, len(waiting))
        importer.add(name, mark={"place": key, "name": storable(name), "fingerprint": listed[name]})
    importer.finish()
    if waiting:
        with database.writing() as connection:
            for gone in batches(seen.keys() - map(storable, listed)):
                connection.execute(delete(tables.folders).filter_by(place=key).where(tables.folders.c.name.in_(gone)))
    return importer.synced


def _seen(connection: Connection, key: str, retry: bool) -> dict[str, str]:
    query = select(tables.folders).filter_by(place=key)
    return {row.name: row.fingerprint for row in connection.execute(query) if not retry or row.outcome != "broken"}


def _dbt_projects(connection: Connection, project: str) -> set[str]:
    environments = (each for found in read_projects(connection) if found.name == project for each in found.environments)
    return {each.dbt_project for each in environments if each.dbt_project}


@define
class _Importer:
    """Passes over a folder that another process imported meanwhile."""

    database: Database
    location: RunLocation
    project: str | None
    environment: str | None
    # Each run must be of one of these, if there are any.
    dbt_projects: Collection[str]
    on_new: OnNew | None
    synced: list[SyncedFolder] = field(factory=list)
    # By dbt project and target, the runs that wait for more of their DAG run, and their folders.
    _batches: dict[tuple[str, str | None], tuple["RunBatch", list[tuple[str, _Mark]]]] = field(factory=dict)

    def add(self, name: str, mark: _Mark) -> None:
        from dbtol.catalog.ingest.run_batches import RunBatch

        with self.database.reading() as connection:
            if _is_done(connection, mark):
                return
        folder = self.location.address if name == "." else f"{self.location.address}/{name}"
        try:
            run = self._read(name)
        except Exception as error:  # noqa: BLE001  It is reported as this folder's problem.
            self.finish()
            self._note_broken(folder, mark, error)
            return
        key = (run.invocation.project_name, run.invocation.target_name)
        if key not in self._batches or not self._batches[key][0].add(run):
            self._store_batch(key)
            self._batches[key] = RunBatch(run), []
        batch, folders = self._batches[key]
        folders.append((folder, mark))
        if not batch.is_open:
            self._store_batch(key)

    def finish(self) -> None:
        for key in list(self._batches):
            self._store_batch(key)

    def _read(self, name: str) -> Run:
        from dbtol.runfolders.target_and_namespace import with_namespace

        run = self.location.read(name)
        if run.invocation.location is None:
            run = with_namespace(run, self.database.settings)
        if self.dbt_projects and run.invocation.project_name not in self.dbt_projects:
            raise DbtOlError(
                f"it is a run of the dbt project {run.invocation.project_name}, "
                f"and would replace {min(self.dbt_projects)}",
                hint=f"Add it as a separate project, not as {self.project}.",
            )
        return run

    def _store_batch(self, key: tuple[str, str | None]) -> None:
        if key in self._batches:
            batch, folders = self._batches.pop(key)
            self._store([(folder, mark, run) for (folder, mark), run in zip(folders, batch.runs, strict=True)])

    def _store(self, folders: list[tuple[str, _Mark, Run]]) -> None:
        from dbtol.catalog.ingest.run_batches import ingest_batch

        try:
            with self.database.writing() as connection:
                new = [(folder, mark, run) for folder, mark, run in folders if not _is_done(connection, mark)]
                if not (runs := [run for _, _, run in new]):
                    return
                results = ingest_batch(connection, runs, self.database.settings, self.project, self.environment)
                for (_, mark, run), taken in zip(new, results, strict=True):
                    if self.on_new and taken.outcome == "new":
                        self.on_new(connection, run)
                    row = {**mark, "outcome": taken.outcome, "project_id": taken.project_id}
                    upsert(connection, tables.folders, [row])
        except Exception as error:  # noqa: BLE001  It is reported as the problem of the folder that has it.
            if len(folders) == 1:
                self._note_broken(folders[0][0], folders[0][1], error)
            else:
                for each in folders:
                    self._store([each])
            return
        for (folder, _, _), taken in zip(new, results, strict=True):
            self.synced.append(
                SyncedFolder(folder, taken.outcome, taken.project, taken.environment, taken.invocation_id)
            )

    def _note_broken(self, folder: str, mark: _Mark, error: Exception) -> None:
        """Whatever is wrong with one folder must not stand in the way of every later command."""
        if isinstance(error, LocationError | StoreError) and not isinstance(error.__cause__, DataError):
            raise error
        log.debug("importing %s failed", folder, exc_info=error)
        with self.database.writing() as connection:
            if _is_done(connection, mark):
                return
            upsert(connection, tables.folders, [{**mark, "outcome": "broken"}])
        problem = problem_of(error, self.database.settings)
        self.synced.append(SyncedFolder(folder, "broken", self.project, problem=problem))


def _is_done(connection: Connection, mark: _Mark) -> bool:
    return connection.scalar(select(tables.folders.c.outcome).filter_by(**mark)) not in (None, "broken")


def problem_of(error: Exception, settings: Settings) -> str:
    problem = str(error) if isinstance(error, DbtOlError) else f"{type(error).__name__}: {one_line(error)[:300]}"
    return storable(ProjectSecrets(settings.env).text(problem))
