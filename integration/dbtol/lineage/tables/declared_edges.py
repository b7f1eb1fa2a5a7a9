"""Tells the edges that rest on YAML alone, which may list columns that are long gone, from those that are known."""

from collections.abc import Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from dbtol.lineage.code.hidden_reads import WordsIn, without_comments
from dbtol.lineage.graph.node_lineage import ColumnInput
from dbtol.lineage.tables.known_columns import KnownColumns
from dbtol.model import Edge, EdgeKind, Lineage, Table


def with_declared_edges(lineage: Lineage, own: Table | None, sql: str, known: KnownColumns) -> Lineage:
    """A column that the SQL names exists, or the build fails. One that only a `*` brings needs other evidence."""
    only_in_yaml = {table: known.only_in_yaml(table) for table in lineage.tables}
    own_yaml = known.only_in_yaml(own) if own else frozenset()
    if not own_yaml and not any(only_in_yaml.values()):
        return lineage
    own_names = known.names(own) if own else None
    own_real = {name.lower() for name in own_names.columns} - own_yaml if own_names else set()
    named = WordsIn(without_comments(sql))
    listed = cache(lambda table: {name.lower() for name in known.names(table).columns})

    def is_declared(edge: Edge) -> bool:
        name = edge.column.lower()
        unconfirmed = name in only_in_yaml[edge.table] or (name in own_yaml and name not in listed(edge.table))
        return unconfirmed and name not in own_real and name.casefold() not in named

    columns = {}
    for name, edges in lineage.columns.items():
        marked = tuple(replace(edge, kind=EdgeKind.DECLARED) if is_declared(edge) else edge for edge in edges)
        is_ruled_out = own_names and own_names.whole and name.lower() not in own_real
        if not (is_ruled_out and is_only_declared(marked)):
            columns[name] = marked
    return replace(lineage, columns=columns)


def is_only_declared(edges: Sequence[Edge | ColumnInput]) -> bool:
    """Whether YAML is the only reason to think that the column with these edges exists."""
    return bool(edges) and all(edge.kind is EdgeKind.DECLARED and edge.formula is None for edge in edges)


def only_declared(columns: Mapping[str, Sequence[Edge | ColumnInput]]) -> list[str]:
    return [name for name, edges in columns.items() if is_only_declared(edges)]
