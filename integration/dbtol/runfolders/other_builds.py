"""The columns of tables that were built out of the memory's sight, from another folder of dbt's artifacts."""

from collections.abc import Container
from contextlib import suppress
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from dbtol.dbt.artifacts.files import MANIFEST, find_artifact
from dbtol.errors import ArtifactError
from dbtol.lineage import Tracer
from dbtol.lineage.trace_cache import TraceCache
from dbtol.model import Node, Relation, Run, Status, Table
from dbtol.model.graph_walks import parents_first, reachable
from dbtol.model.memory import BuiltTable
from dbtol.runfolders.reading import SENDING_COMMANDS, read_run

# For SQL that was compiled and is not known to have run. Anything else that we know of the table is newer.
_NEVER_BUILT = datetime.min.replace(tzinfo=timezone.utc)


class OtherBuilds:
    """Reads the folder when it is first asked, and traces no more than the answer takes."""

    def __init__(self, folder: Path, wanted: Container[str], cache: TraceCache) -> None:
        """`wanted` are the identifiers of the project's own tables. A source is no reason to read the folder."""
        self._wanted = wanted
        self._folder = folder
        self._cache = cache
        self._traced: set[str] = set()

    def built(self, relation: Relation, after: datetime | None) -> BuiltTable | None:
        """None unless its build is later than `after`."""
        manifest = find_artifact(self._folder, MANIFEST) if relation.identifier in self._wanted else None
        if manifest is None or (after and manifest.stat().st_mtime < after.timestamp()) or self._run is None:
            return None
        assert self._run.project is not None
        nodes = self._run.project.nodes
        table = next(iter(self._tracer.tables_at(relation)), Table(relation))
        node = nodes.get(table.unique_id or "")
        if node is None or (at := self._built_at(node)) is None:
            return None
        # A remembered build that came after the run's start is the run's own.
        if after and (at == _NEVER_BUILT or after >= self._run.invocation.started_at):
            return None
        if node.unique_id not in self._traced and not self._tracer.trace(node, node.compiled_sql).whole:
            above = reachable([node.unique_id], lambda each: nodes[each].depends_on if each in nodes else ())
            for each in parents_first({each: nodes[each].depends_on for each in above if each in nodes}):
                if each not in self._traced and self._built_at(nodes[each]):
                    self._tracer.trace(nodes[each], nodes[each].compiled_sql)
                    self._traced.add(each)
        checksum = self._run.project.code_checksums.get(node.unique_id)
        return replace(self._tracer.as_built(table, at), code={relation.dotted.lower(): checksum} if checksum else {})

    def _built_at(self, node: Node) -> datetime | None:
        if node.compiled_sql is None or node.relation is None:
            return None
        return self._ends.get(node.unique_id, _NEVER_BUILT)

    @cached_property
    def _ends(self) -> dict[str, datetime | None]:
        """None for a node that failed."""
        assert self._run is not None
        results = self._run.results if self._run.invocation.command in SENDING_COMMANDS else ()
        built = (Status.SUCCESS, Status.REUSED, Status.WARN)
        return {each.unique_id: each.ended_at if each.status in built else None for each in results or ()}

    @cached_property
    def _run(self) -> Run | None:
        with suppress(ArtifactError):
            return read_run(self._folder)
        return None

    @cached_property
    def _tracer(self) -> Tracer:
        assert self._run is not None and self._run.project is not None
        return Tracer(self._run.project, cache=self._cache)
