"""The lineage of semantic models, metrics and saved queries.

A semantic model's columns are its entities, dimensions and measures. A metric has one column, of its own name.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from dbtol.lineage.graph.node_lineage import ColumnInput, NodeLineage, PossibleInput, RowInput
from dbtol.lineage.limits import UntraceableError
from dbtol.model import EdgeKind, Kind, Node, SemanticElement, Use
from dbtol.warehouses import warehouse_for
from dbtol.warehouses.dialects import DialectRules

_CALL = re.compile(r"""\b(Dimension|TimeDimension|Entity|Metric)\s*\(\s*(?:\w+\s*=\s*)?['"]([^'"]+)['"]""")
_MAY_GROUP = "A query of the metric may group or filter by any dimension or entity."
_NO_INPUT = "The manifest does not say which measure it is made of."


def semantic_lineages(nodes: Iterable[Node], adapter: str) -> dict[str, NodeLineage]:
    """Of those of the nodes that have a definition."""
    layer = _SemanticLayer([node for node in nodes if node.semantic], warehouse_for(adapter).sql)
    return {unique_id: layer.lineage(node) for unique_id, node in layer.nodes.items()}


class _SemanticLayer:
    def __init__(self, nodes: list[Node], rules: DialectRules) -> None:
        self.nodes = {node.unique_id: node for node in nodes}
        self._rules = rules
        self._metrics = {node.name.lower(): node for node in nodes if node.kind is Kind.METRIC}
        # By role and name: the semantic models that have such an element.
        self._holders: dict[tuple[str, str], dict[str, SemanticElement]] = defaultdict(dict)
        for node in nodes:
            for element in _elements(node):
                self._holders[element.role, element.name.lower()][node.unique_id] = element

    def lineage(self, node: Node) -> NodeLineage:
        if node.kind is Kind.SEMANTIC_MODEL:
            return self._of_semantic_model(node)
        return self._of_metric(node) if node.kind is Kind.METRIC else self._of_saved_query(node)

    def _of_semantic_model(self, node: Node) -> NodeLineage:
        columns: dict[str, tuple[ColumnInput, ...]] = {}
        gaps = []
        for element in _elements(node):
            try:
                inputs = [each for model in node.depends_on for each in self._inputs(model, element)]
            except UntraceableError as error:
                inputs = []
                gaps.append(f"The expression of {element.name} is not traced. {error.message}.")
            columns[element.name] = columns.get(element.name, ()) + tuple(inputs)
        return NodeLineage(columns=columns, whole=True, gaps=tuple(gaps), untraced_reason=gaps[0] if gaps else None)

    def _inputs(self, model: str, element: SemanticElement) -> list[ColumnInput]:
        from dbtol.lineage.sql.parsing import columns_named_in

        expression = element.expression
        names = columns_named_in(expression, self._rules)
        if element.role == "measure":
            return [ColumnInput(model, name, EdgeKind.TRANSFORMED, f"{element.type}({expression})") for name in names]
        if names != [expression.strip('"`')]:
            return [ColumnInput(model, name, EdgeKind.TRANSFORMED, expression) for name in names]
        is_renamed = names[0].lower() != element.name.lower()
        return [ColumnInput(model, names[0], EdgeKind.RENAME if is_renamed else EdgeKind.PASSTHROUGH, None)]

    def _of_metric(self, node: Node) -> NodeLineage:
        assert node.semantic is not None
        inputs, possible_inputs = [], []
        untraced_reason = None
        for parent_id in node.depends_on:
            parent = self.nodes.get(parent_id)
            if parent and parent.kind is Kind.METRIC:
                names = [parent.name]
            else:
                names = [each for each in node.semantic.measures if parent_id in self._holders["measure", each.lower()]]
            if parent is None or not names:
                untraced_reason = _NO_INPUT
                continue
            inputs += [ColumnInput(parent_id, name, EdgeKind.TRANSFORMED, node.semantic.formula) for name in names]
            possible_inputs += [
                PossibleInput(parent_id, element.name.lower(), _MAY_GROUP)
                for element in _elements(parent)
                if element.role != "measure"
            ]
        row_inputs = self._row_inputs(node.semantic.filters, Use.FILTER)
        return NodeLineage(
            columns={node.name: tuple(inputs)},
            whole=True,
            gaps=(untraced_reason,) if untraced_reason else (),
            row_inputs=row_inputs,
            possible_inputs=tuple(possible_inputs),
            untraced_reason=untraced_reason,
            undeclared_parents=_undeclared_parents(node, row_inputs),
        )

    def _of_saved_query(self, node: Node) -> NodeLineage:
        assert node.semantic is not None
        metrics = [self.nodes[each] for each in node.depends_on if each in self.nodes]
        columns: dict[str, tuple[ColumnInput, ...]] = {
            metric.name: (ColumnInput(metric.unique_id, metric.name, EdgeKind.PASSTHROUGH, None),) for metric in metrics
        }
        groups = self._row_inputs(node.semantic.group_by, Use.GROUP_BY)
        for each in groups:
            if each.use is Use.GROUP_BY:
                grouped = ColumnInput(each.table, each.column, EdgeKind.PASSTHROUGH, None)
                columns[each.column] = (*columns.get(each.column, ()), grouped)
        row_inputs = groups + self._row_inputs(node.semantic.filters, Use.FILTER)
        return NodeLineage(
            columns=columns,
            whole=True,
            gaps=(),
            row_inputs=row_inputs,
            undeclared_parents=_undeclared_parents(node, row_inputs),
        )

    def _row_inputs(self, templates: Iterable[str], use: Use) -> tuple[RowInput, ...]:
        calls = [call for template in templates for call in _CALL.findall(template)]
        return tuple(dict.fromkeys(each for function, name in calls for each in self._named(function, name, use)))

    def _named(self, function: str, name: str, use: Use) -> Iterator[RowInput]:
        """`name` is a path of entities to an element, and perhaps a grain: `order__customer__joined_at__month`."""
        if function == "Metric":
            if metric := self._metrics.get(name.lower()):
                yield RowInput(metric.unique_id, metric.name, use)
            return
        role = "entity" if function == "Entity" else "dimension"
        path = name.lower().split("__")
        while path and not self._holders[role, path[-1]]:
            path.pop()
        if not path:
            return
        holders = self._holders[role, path.pop()]
        joined = self._joined_by(path[-1]) if path else {}
        for unique_id in [each for each in holders if each in joined] or holders:
            yield RowInput(unique_id, holders[unique_id].name, use)
        for entity in path:
            for unique_id, element in self._joined_by(entity).items():
                yield RowInput(unique_id, element.name, Use.JOIN)

    def _joined_by(self, entity: str) -> dict[str, SemanticElement]:
        """MetricFlow never joins to a foreign key, since that would multiply rows."""
        return {each: found for each, found in self._holders["entity", entity].items() if found.type != "foreign"}


def _elements(node: Node) -> tuple[SemanticElement, ...]:
    return node.semantic.elements if node.semantic else ()


def _undeclared_parents(node: Node, row_inputs: tuple[RowInput, ...]) -> tuple[str, ...]:
    """dbt does not count what only a filter names."""
    return tuple(sorted({each.table for each in row_inputs} - {node.unique_id, *node.depends_on}))
