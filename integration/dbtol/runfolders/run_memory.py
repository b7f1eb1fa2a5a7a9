"""Connects one run, or one project's artifacts, with the store of remembered tables and traces."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import cache
from pathlib import Path

from dbtol.dbt.artifacts.catalog_json import read_tables
from dbtol.dbt.artifacts.files import CATALOG, find_artifact
from dbtol.dbt.options import Options
from dbtol.dbt.version_options import local_options
from dbtol.errors import ArtifactError
from dbtol.lineage import Tracer
from dbtol.lineage.tables.memory import Memory, StoredMemory
from dbtol.lineage.tables.store import LineageStore
from dbtol.lineage.trace_cache import TraceCache
from dbtol.model import Project, TableFacts, WarehouseLocation
from dbtol.model.memory import Recalled
from dbtol.runfolders.invocation_record import read_record
from dbtol.runfolders.other_builds import OtherBuilds
from dbtol.secrets import Secrets
from dbtol.secrets.origins import ProjectSecrets
from dbtol.secrets.replay import places_of, read_nodes
from dbtol.secrets.values import credentials_by_form
from dbtol.settings import Settings


class RunMemory:
    def __init__(
        self, settings: Settings, secrets: Secrets, unmaskable_sql: Collection[str] = (), until: datetime | None = None
    ) -> None:
        """`unmaskable_sql` holds secrets that `secrets` lacks. `until` is when the run began, if it is over."""
        self.store = LineageStore(settings)
        # Other folders of dbt's artifacts, and the tables of another catalog.json. Set them before the first trace.
        self.folders: list[Path] = []
        self.more_tables: Callable[[], Collection[TableFacts]] = tuple
        self._secrets = secrets
        self._cache = TraceCache(self.store, lambda text: text in unmaskable_sql or secrets.sql(text) != text)
        self._until = until
        self._stored: StoredMemory | None = None

    def vars_checksum(self, names: frozenset[str]) -> str | None:
        """Artifacts do not tell the values of vars."""
        return None

    @property
    def recalled(self) -> Recalled:
        return self._stored.recalled if self._stored else Recalled()

    def tracer(self, project: Project, location: WarehouseLocation) -> Tracer:
        stored = self._at(location)
        stored.learn_catalog(project.tables.values())
        if project.recalled is not None:
            # The replay of a wrapped run knows what the live run knew, and nothing else.
            return Tracer(project, cache=self._cache, memory=Memory(project.recalled, self._secrets))
        stored.use_code_of(project, self.vars_checksum)
        more_tables, self.more_tables = self.more_tables, tuple
        stored.learn_catalog(more_tables())
        folders = [folder for folder in self.folders if _may_be_of(folder, location)]
        for folder in folders:
            self.learn_catalog(folder, location)
        buildable = {node.relation.identifier for node in project.nodes.values() if node.relation and not node.source}
        buildable |= {relation.identifier for relation in project.deferred.values()}
        stored.other_builds = [OtherBuilds(folder, buildable, self._cache).built for folder in folders]
        return Tracer(project, cache=self._cache, memory=stored)

    def learn_catalog(self, folder: Path, location: WarehouseLocation) -> None:
        """A file that has taught today is not read again."""
        if path := find_artifact(folder, CATALOG):
            with suppress(ArtifactError, OSError):  # dbt may be writing it.
                memory, stat = self._at(location), path.stat()
                if memory.is_news(str(path), stat.st_mtime_ns, stat.st_size):
                    memory.learn_catalog(read_tables(path).values())

    def _at(self, location: WarehouseLocation) -> StoredMemory:
        if self._stored is None or self._stored.location != location:
            self._stored = StoredMemory(self.store, location, self._secrets, self._until)
        return self._stored

    def close(self) -> None:
        self.store.close()


def _may_be_of(folder: Path, location: WarehouseLocation) -> bool:
    """Another warehouse may have tables of the same names. Only our own record says where a run was."""
    with suppress(ArtifactError):
        if (record := read_record(folder)) and record.location:
            return record.location.namespace == location.namespace
    return True


@contextmanager
def trace_cache(settings: Settings, *projects: Project) -> Iterator[TraceCache]:
    """For tracing projects as dbt left them, where there is no profile to tell their secrets."""

    @cache
    def secrets() -> Secrets:
        found = ProjectSecrets(local_options(Options(settings=settings)).env)
        nodes = (node for project in projects for node in project.nodes.values())
        read_nodes(found, (node for node in nodes if node.variables_read or places_of(node).names))
        return found

    def holds_secret(text: str) -> bool:
        return secrets().sql(text) != text or any(credentials_by_form(text))

    with closing(LineageStore(settings)) as store:
        yield TraceCache(store, holds_secret)
