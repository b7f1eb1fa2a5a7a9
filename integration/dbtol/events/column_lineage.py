"""A node's Lineage as facets."""

from collections import defaultdict
from collections.abc import Callable

from dbtol.events.datasets import Datasets
from dbtol.events.facets import Json, facet
from dbtol.model import Edge, EdgeKind, Lineage, Table, Use

_PLAIN = {
    EdgeKind.PASSTHROUGH: {"type": "DIRECT", "subtype": "IDENTITY", "description": "passthrough"},
    EdgeKind.RENAME: {"type": "DIRECT", "subtype": "IDENTITY", "description": "rename"},
    EdgeKind.MATCHED_BY_NAME: {"type": "DIRECT", "subtype": "MATCHED_BY_NAME", "description": "matched by name"},
}
_DECLARED = {"type": "DIRECT", "subtype": "IDENTITY", "description": "declared"}
_INDIRECT = {use: {"type": "INDIRECT", "subtype": use.value} for use in Use}


def column_lineage_facet(lineage: Lineage, datasets: Datasets, shown: Callable[[str], str | None]) -> Json:
    """`shown` gives a formula as it may be sent, if it may."""
    name_of = {table: datasets.name(table) for table in lineage.tables}

    def how(edge: Edge) -> Json:
        if plain := _PLAIN.get(edge.kind):
            return plain
        if edge.kind is EdgeKind.DECLARED and edge.formula is None:
            return _DECLARED
        formula = "declared" if edge.kind is EdgeKind.DECLARED else edge.formula
        return {
            "type": "DIRECT",
            "subtype": "AGGREGATION" if edge.aggregated else "TRANSFORMATION",
            "description": (formula and shown(formula)) or "transformed",
        }

    def input_field(table: Table, column: str, transformations: list[Json]) -> Json:
        namespace, name = name_of.get(table) or datasets.name(table)
        return {
            "namespace": namespace,
            "name": name,
            "field": datasets.spelt(column),
            "transformations": transformations,
        }

    def output_field(edges: tuple[Edge, ...]) -> Json:
        if not edges:
            return {"inputFields": []}
        if len(edges) == 1:  # as most are
            way = how(edge := edges[0])
            return _output_field([input_field(edge.table, edge.column, [way])], way["subtype"], way["description"])
        inputs, subtypes, descriptions = [], set(), {}
        for edge in edges:
            way = how(edge)
            inputs.append(input_field(edge.table, edge.column, [way]))
            subtypes.add(way["subtype"])
            descriptions[way["description"]] = True
        return _output_field(
            inputs, subtypes.pop() if len(subtypes) == 1 else "TRANSFORMATION", "; ".join(descriptions)
        )

    if not lineage.columns and not lineage.influences:
        return {}
    uses = defaultdict(list)
    for influence in lineage.influences:
        uses[influence.table, influence.column].append(_INDIRECT[influence.use])
    return facet(
        "columnLineage",
        fields={datasets.spelt(column): output_field(edges) for column, edges in lineage.columns.items()},
        dataset=[input_field(table, column, ways) for (table, column), ways in uses.items()],
    )


def _output_field(inputs: list[Json], subtype: str, description: str) -> Json:
    # Marquez reads these two older fields, and not `transformations`.
    return {"inputFields": inputs, "transformationType": subtype, "transformationDescription": description}


def columns_named(lineage: Lineage) -> dict[Table, dict[str, None]]:
    """The input columns that the facet names, in order."""
    named: dict[Table, dict[str, None]] = defaultdict(dict)
    for edges in lineage.columns.values():
        for edge in edges:
            named[edge.table][edge.column] = None
    for influence in lineage.influences:
        named[influence.table][influence.column] = None
    return named


def extraction_error_facet(lineage: Lineage) -> Json:
    errors = [{"errorMessage": gap, "task": "column lineage"} for gap in lineage.gaps]
    return facet("extractionError", totalTasks=1, failedTasks=1, errors=errors) if errors else {}
