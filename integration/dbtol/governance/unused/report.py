"""The report of unused tables and columns."""

from collections.abc import Collection, Mapping

from attrs import field, frozen

from dbtol.governance.formats.report import Report, Section
from dbtol.governance.policy import Policy
from dbtol.governance.unused.usage import Usage
from dbtol.lineage.graph.column_graph import ColumnGraph
from dbtol.lineage.statement import Needs
from dbtol.model import Kind, Node, Project
from dbtol.model.project import TABLE_KINDS
from dbtol.wording import counted

_NO_CONSUMERS = (
    "Nothing was judged: the project declares no exposure, metric or public model, so dbt-ol cannot know what is read."
)


@frozen
class BuildCost:
    builds: int
    query_seconds: float
    # None without a price.
    cost: float | None


@frozen
class CatalogEvidence:
    """What a catalog knows of the project's last days."""

    # In words: the environment, the days and the currency.
    basis: str
    costs: Mapping[str, BuildCost] = field(factory=dict)
    # The tables that another project reads, or that someone queried in the warehouse.
    read_from_outside: Collection[str] = ()


@frozen
class UnusedTable:
    table: str
    owner: str | None
    file: str
    builds: int | None
    query_seconds: float | None
    cost: float | None


@frozen
class UnusedColumns:
    table: str
    columns: tuple[str, ...]
    owner: str | None
    file: str


@frozen
class NamedColumn:
    table: str
    column: str
    named_by: tuple[str, ...]


def unused_report(
    project: Project, graph: ColumnGraph, needs: Mapping[str, Needs], policy: Policy, evidence: CatalogEvidence | None
) -> Report:
    usage = Usage(project, graph, evidence.read_from_outside if evidence else ())
    packages = policy.judged_packages(project)
    tables = [node for node in project.nodes.values() if node.kind in TABLE_KINDS and node.package in packages]
    if not usage.consumers:
        tables = []

    def owner(node: Node) -> str | None:
        return ", ".join(project.owners(node)) or None

    def row(node: Node) -> UnusedTable:
        spent = evidence.costs.get(node.unique_id) if evidence else None
        return UnusedTable(
            table=node.unique_id,
            owner=owner(node),
            file=node.path,
            builds=spent.builds if spent else None,
            query_seconds=round(spent.query_seconds, 2) if spent else None,
            cost=spent.cost if spent else None,
        )

    rows = [row(node) for node in tables if node.unique_id not in usage.used_nodes]
    rows.sort(key=lambda each: (-(each.cost or 0), -(each.query_seconds or 0), each.table))
    unused = [each for each in rows if each.table not in usage.tested_nodes]
    only_tested = [each for each in rows if each.table in usage.tested_nodes]
    of_columns = usage.columns(needs)
    names, mentioned = of_columns.unused, of_columns.only_named
    judged = {node.unique_id for node in tables}
    only_named = [NamedColumn(*each, tuple(by)) for each, by in sorted(mentioned.items()) if each.node in judged]
    columns = [
        UnusedColumns(node.unique_id, tuple(names[node.unique_id]), owner(node), node.path)
        for node in sorted(tables, key=lambda node: node.unique_id)
        if names.get(node.unique_id)
    ]
    summary = (
        f"{counted(len(unused), 'table')} and {counted(sum(len(each.columns) for each in columns), 'column')} "
        "reach no exposure, metric or public model. Readers that the project does not declare are not seen."
    )
    if only_tested:
        summary += f" Only tests read {counted(len(only_tested), 'more table')}."
    if only_named:
        summary += f" Some SQL must be edited before {counted(len(only_named), 'more column')} can go."
    if uncompiled := sum(_is_uncompiled(node) for node in tables):
        summary += f" {counted(uncompiled, 'model')} without compiled SQL may use any column: run `dbt compile`."
    shown = ("table", "owner", "builds", "query_seconds", "cost") if evidence else ("table", "owner")
    summary = f"{summary} {evidence.basis if evidence else ''}".strip() if usage.consumers else _NO_CONSUMERS
    not_judged = policy.why_not_judged(project)
    return Report(
        title="Unused tables and columns",
        summary=not_judged or summary,
        is_clean=not (unused or columns or not_judged),
        sections=(
            Section("tables", "Unused tables", shown, unused, more_columns=("file",)),
            Section("only_tested", "Tables that only tests read", shown, only_tested, more_columns=("file",)),
            Section("columns", "Unused columns of used tables", ("table", "columns"), columns, ("owner", "file")),
            Section("only_named", "Unused columns that SQL still needs", ("table", "column", "named_by"), only_named),
        ),
    )


def _is_uncompiled(node: Node) -> bool:
    return node.kind is Kind.MODEL and not node.is_ephemeral and node.compiled_sql is None
