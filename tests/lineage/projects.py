"""Small projects, made in memory."""

from datetime import datetime, timezone

from dbtol.lineage import Tracer
from dbtol.lineage.resolver import resolve
from dbtol.model import Column, Kind, Node, Project, Relation, TableFacts

ADAPTERS = {"tsql": "sqlserver"}


def relation(dotted):
    return Relation(*["", *dotted.split(".")][-3:], rendered=dotted)


def node(unique_id, dotted=None, *, parents=(), columns=(), **more):
    name = unique_id.rpartition(".")[2]
    return Node(
        unique_id,
        Kind.of(unique_id),
        name,
        "p",
        relation(dotted or f"db.out.{name}"),
        depends_on=tuple(parent.unique_id for parent in parents),
        columns=tuple(Column(each) if isinstance(each, str) else each for each in columns),
        **more,
    )


def facts(of, columns):
    return TableFacts(of.relation, tuple(Column(name, "TEXT") for name in columns), datetime.now(timezone.utc))


def project(*nodes, adapter="duckdb", catalog=None):
    by_id = {each.unique_id: each for each in nodes}
    tables = {unique_id: facts(by_id[unique_id], columns) for unique_id, columns in (catalog or {}).items()}
    return Project("p", adapter, by_id, tables=tables)


def trace(sql, schema, dialect="duckdb"):
    """The lineage of a model over sources whose columns are in catalog.json."""
    sources = [node(f"source.p.raw.t{at}", dotted) for at, dotted in enumerate(schema)]
    model = node("model.p.subject", parents=sources)
    catalog = {source.unique_id: columns for source, columns in zip(sources, schema.values(), strict=True)}
    return Tracer(project(*sources, model, adapter=ADAPTERS.get(dialect, dialect), catalog=catalog)).trace(model, sql)


def resolved(sql, schema, dialect="duckdb"):
    """The statement of a model over tables whose columns are certain, or None. Each has the id `model.p.<name>`."""
    tables = [(node(f"model.p.{dotted.rpartition('.')[2]}", dotted), columns) for dotted, columns in schema.items()]
    return resolve(node("model.p.subject"), sql, ADAPTERS.get(dialect, dialect), tables)


def edges(lineage):
    """As `{"total": {"orders.amount"}}`."""
    return {
        name: {f"{edge.table.relation.identifier}.{edge.column}" for edge in inputs}
        for name, inputs in lineage.columns.items()
    }


def influences(lineage):
    return {f"{each.use.value} {each.table.relation.identifier}.{each.column}" for each in lineage.influences}
