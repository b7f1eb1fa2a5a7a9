"""The column graph of a project's manifest."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from dbtol.lineage.code.hidden_reads import column_tests
from dbtol.lineage.code.tables_named_in_code import NamedTables
from dbtol.lineage.graph.column_graph import ColumnGraph
from dbtol.lineage.graph.node_graph import NodeGraph
from dbtol.lineage.graph.node_lineage import NodeLineage, node_lineage
from dbtol.lineage.limits import UntraceableError
from dbtol.lineage.statement import Needs
from dbtol.lineage.trace_cache import TraceCache
from dbtol.lineage.tracing.lazy_lineages import LazyLineages
from dbtol.lineage.tracing.semantic_layer import semantic_lineages
from dbtol.lineage.tracing.tracer import Tracer, trace_project
from dbtol.model import Project
from dbtol.model.declared_nodes import declared_nodes
from dbtol.model.graph_walks import parents_first
from dbtol.model.project import TABLE_KINDS


def project_lineages(project: Project, cache: TraceCache | None = None) -> dict[str, NodeLineage]:
    """Of every model and snapshot, and of the semantic layer. The project must have been read with `detail=True`."""
    named_tables = NamedTables(project)
    return semantic_lineages(declared_nodes(project), project.adapter) | {
        node.unique_id: node_lineage(project, node, lineage, named_tables)
        for node, lineage in trace_project(project, keep_ephemeral=True, cache=cache)
    }


def lineages_and_needs(project: Project, cache: TraceCache | None) -> tuple[dict[str, NodeLineage], dict[str, Needs]]:
    """As `project_lineages`, with what the SQL of each model, snapshot and test needs, where it can be resolved.

    It leaves out dbt's own tests, which are most of a project's statements and need just what they name.
    """
    lineages = LazyLineages(project, Tracer(project, keep_ephemeral=True, cache=cache))
    # A test of an ephemeral model holds that model's SQL.
    inlined = {each for each, node in project.nodes.items() if node.is_ephemeral}
    left_out = {each for each in column_tests(project) if inlined.isdisjoint(project.nodes[each].depends_on)}
    needs = {}
    for unique_id in parents_first({each: node.depends_on for each, node in project.nodes.items()}):
        if project.nodes[unique_id].compiled_sql and unique_id not in left_out:
            with suppress(UntraceableError):
                needs[unique_id] = lineages.statement(unique_id).needs
    return dict(lineages) | semantic_lineages(declared_nodes(project), project.adapter), needs


def manifest_graph(
    project: Project,
    lineages: Mapping[str, NodeLineage] | None = None,
    undeclared_parents: Mapping[str, Sequence[str]] | None = None,
) -> ColumnGraph:
    """Traces the project, unless its `lineages` are given. With `undeclared_parents`, it reads those only as needed."""
    known = project_lineages(project) if lineages is None else lineages
    if undeclared_parents is None:
        undeclared_parents = {each: lineage.undeclared_parents for each, lineage in known.items()}
    nodes = {node.unique_id: node for node in declared_nodes(project)}
    node_graph = NodeGraph(
        nodes,
        undeclared_parents=undeclared_parents,
        table_names=[
            (each, relation.dotted)
            for each, node in nodes.items()
            if node.kind in TABLE_KINDS
            for relation in node.relations
        ],
    )
    return ColumnGraph(node_graph, lambda _: known)
