"""How large an event may be. Short SQL can have any number of column edges."""

from msgspec.structs import replace

from dbtol.events.datasets import Datasets
from dbtol.model import Edge, Influence, Lineage

MAX_EVENT_BYTES = 8_000_000
MAX_COLUMN_LINEAGE_BYTES = 4_000_000
# The JSON keys and fixed words around one column, and around one input field.
_COLUMN_BYTES = 110
_INPUT_FIELD_BYTES = 150


def within_limit(lineage: Lineage, datasets: Datasets) -> Lineage:
    """As much of the lineage as one event takes, with a gap for the rest. It is measured before the facet is built."""
    name_bytes = {table: len("".join(datasets.name(table))) for table in lineage.tables}
    if _most_bytes(lineage, max(name_bytes.values(), default=0)) <= MAX_COLUMN_LINEAGE_BYTES:
        return lineage

    def size(field: Edge | Influence) -> int:
        return _INPUT_FIELD_BYTES + name_bytes.get(field.table, 0) + len(field.column)

    sizes = {name: _COLUMN_BYTES + len(name) + sum(map(size, edges)) for name, edges in lineage.columns.items()}
    influences_size = sum(map(size, lineage.influences))
    formulas_size = sum(map(_formulas_size, lineage.columns.values()))
    if sum(sizes.values()) + influences_size + formulas_size <= MAX_COLUMN_LINEAGE_BYTES:
        return lineage

    room, kept = MAX_COLUMN_LINEAGE_BYTES, set()
    for name in sorted(sizes, key=sizes.__getitem__):
        if sizes[name] <= room:
            room -= sizes[name]
            kept.add(name)
    # A column has all its edges or is absent, so that none seems to have fewer inputs than it has.
    columns = {
        name: tuple(replace(edge, formula=None) for edge in edges)
        for name, edges in lineage.columns.items()
        if name in kept
    }
    influences = lineage.influences if influences_size <= room else ()

    left_out = ["the formulas"] if formulas_size else []
    if dropped := len(sizes) - len(kept):
        left_out.append(f"the {dropped:,} of {len(sizes):,} columns that have the most inputs")
    if len(influences) < len(lineage.influences):
        left_out.append("the columns that join, filter, group and sort")
    gap = (
        f"The column lineage is past the limit of {MAX_COLUMN_LINEAGE_BYTES // 10**6} MB for one event, "
        f"so it leaves out {', and '.join(left_out)}."
    )
    return replace(lineage, columns=columns, influences=influences, gaps=(*lineage.gaps, gap))


def _most_bytes(lineage: Lineage, table_name_bytes: int) -> int:
    """A quick upper bound, which nearly every model is far below."""
    edges = [edge for edges in lineage.columns.values() for edge in edges]
    names = [*lineage.columns, *[each.column for each in edges], *[each.column for each in lineage.influences]]
    formulas = [edge.formula for edge in edges if edge.formula]
    return len(names) * (_INPUT_FIELD_BYTES + table_name_bytes) + sum(map(len, names)) + 2 * sum(map(len, formulas))


def _formulas_size(edges: tuple[Edge, ...]) -> int:
    """Each edge has its formula, and the column has each distinct one again."""
    formulas = [edge.formula for edge in edges if edge.formula]
    return sum(map(len, formulas)) + sum(map(len, set(formulas)))
