"""Resolved statements by the hash of their inputs, so that SQL which has not changed is not parsed again."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

from dbtol import __version__
from dbtol.lineage.graph.node_lineage import LINEAGE_VERSION
from dbtol.lineage.limits import UntraceableError
from dbtol.lineage.statement import Meaning, Needs, SqlFault, Statement
from dbtol.lineage.tables.known_columns import ColumnNames, TableColumns
from dbtol.lineage.tables.store import LineageStore, digest
from dbtol.model import Node, Relation, Table
from dbtol.model.memory import PackedLineage, PackedTable


class _Details(msgspec.Struct, array_like=True):
    """The rest of a statement, beside its lineage."""

    watched: frozenset[str]
    needs: Needs
    meaning: Meaning | None
    faults: tuple[SqlFault, ...]


class _Trace(msgspec.Struct, array_like=True):
    # The lineage, or why there is none.
    result: PackedLineage | str
    # Only the trace shows what it consults beyond the parents: tables named by hand, and the node's own.
    relations: tuple[Relation, ...]
    tables: tuple[PackedTable, ...]
    answers: bytes
    # `_Details`, or null if nobody has asked for them. A run leaves them undecoded.
    details: msgspec.Raw


class _Consulted:
    """Notes what it is asked about."""

    def __init__(self, known: TableColumns) -> None:
        self.adapter = known.adapter
        self._known = known
        self.relations: dict[Relation, None] = {}
        self.tables: dict[Table, None] = {}

    def names(self, table: Table) -> ColumnNames:
        self.tables[table] = None
        return self._known.names(table)

    def table_at(self, relation: Relation) -> Table:
        self.relations[relation] = None
        return self._known.table_at(relation)


class TraceCache:
    def __init__(self, store: LineageStore, holds_secret: Callable[[str], bool]) -> None:
        """SQL of which `holds_secret` is true leaves nothing in the store, not even its hash."""
        self._store = store
        self._holds_secret = holds_secret

    def resolved(
        self,
        node: Node,
        sql: str,
        parents: tuple[Table, ...],
        known: TableColumns,
        watched: frozenset[str] | None,
        resolve: Callable[[TableColumns], Statement],
    ) -> Statement:
        """What `resolve` gives or raises, without calling it if it has had the same inputs before."""
        columns = [known.names(parent) for parent in parents]
        key = digest(_versions(), known.adapter, sql, node.unique_id, node.relation, node.snapshot, parents, columns)
        if kept := self._kept(key, known, watched):
            return kept
        if node.secret_variables or self._holds_secret(sql):
            return resolve(known)
        consulted = _Consulted(known)
        try:
            found = resolve(consulted)
        except UntraceableError as error:
            # A fault in working out the rest must not cost a later run its lineage.
            if watched is None:
                self._keep(key, error.message, None, known, consulted, parents)
            raise
        details = None if watched is None else _Details(watched, found.needs, found.meaning, found.faults)
        self._keep(key, PackedLineage.of(found.lineage), details, known, consulted, parents)
        return found

    def _kept(self, key: bytes, known: TableColumns, watched: frozenset[str] | None) -> Statement | None:
        kept = self._store.get(key, _Trace)
        if not kept or kept.answers != _answers(known, kept.relations, tuple(each.unpacked() for each in kept.tables)):
            return None
        if isinstance(kept.result, str):
            raise UntraceableError(kept.result)
        if watched is None:
            return Statement(kept.result.unpacked())
        with suppress(msgspec.DecodeError):
            details = msgspec.json.decode(kept.details, type=_Details)
            if details.watched == watched:
                return Statement(kept.result.unpacked(), details.needs, details.meaning, details.faults)
        return None

    def _keep(
        self,
        key: bytes,
        result: PackedLineage | str,
        details: _Details | None,
        known: TableColumns,
        consulted: _Consulted,
        parents: tuple[Table, ...],
    ) -> None:
        relations, tables = tuple(consulted.relations), tuple(consulted.tables.keys() - parents)
        # The SQL need not spell out every table and column that its trace names.
        named = [table.relation.dotted for table in tables]
        if details:
            named += [*details.watched, *{name for _, group in details.needs.groups for _, name in group}]
        if isinstance(result, PackedLineage):
            named += [table.unpacked().relation.dotted for table in result.tables]
            named += result.columns
        if not self._holds_secret(" ".join(named)):
            packed, answers = tuple(map(PackedTable.of, tables)), _answers(known, relations, tables)
            trace = _Trace(result, relations, packed, answers, msgspec.Raw(msgspec.json.encode(details)))
            self._store.put(key, msgspec.json.encode(trace))


def _answers(known: TableColumns, relations: tuple[Relation, ...], tables: tuple[Table, ...]) -> bytes:
    return digest([known.table_at(each) for each in relations], [known.names(each) for each in tables])


@cache
def _versions() -> bytes:
    """sqlglot's is read from its file, since importing the package takes longer than most runs' traces."""
    spec = find_spec("sqlglot")
    assert spec is not None and spec.origin is not None
    return digest(__version__, LINEAGE_VERSION, Path(spec.origin).with_name("_version.py").read_bytes())
