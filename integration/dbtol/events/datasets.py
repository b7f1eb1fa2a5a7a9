"""Tables as OpenLineage datasets."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import chain
from urllib.parse import quote

from msgspec.structs import replace

from dbtol.events.facets import Json, facet, present, tag_list, written
from dbtol.lineage import Tracer
from dbtol.model import Column, Kind, Node, Project, Table, WarehouseLocation
from dbtol.model.tables_read import table_parents
from dbtol.secrets import Secrets
from dbtol.warehouses import dataset_name, dataset_namespace
from dbtol.warehouses.naming import glue_name

# OpenMetadata refuses a field without a type, and Marquez stores it again at each mention.
UNKNOWN_TYPE = "unknown"


class Datasets:
    def __init__(
        self, project: Project, location: WarehouseLocation, tracer: Tracer, secrets: Secrets, *, lowercase: bool
    ) -> None:
        self._project = project
        self._location = location
        self._tracer = tracer
        self._secrets = secrets
        self._lowercase = lowercase
        self._names: dict[Table, tuple[str, str]] = {}
        self._described: dict[tuple[str, str], tuple[tuple[str, ...], Json]] = {}
        self._field = lru_cache(maxsize=2048)(self._new_field)
        self._sources: dict[str, Json] = {}
        self._exposures: dict[str, list[Json]] = defaultdict(list)
        for node in project.nodes.values():
            if node.exposure:
                url = node.exposure.url and secrets.text(node.exposure.url)
                entry = present(unique_id=node.unique_id, name=node.name, type=node.exposure.type, url=url)
                for parent in table_parents(project, node):
                    self._exposures[parent.unique_id].append(entry)

    def name(self, table: Table) -> tuple[str, str]:
        """Its namespace and name."""
        if (known := self._names.get(table)) is None:
            name = self.spelt(self._secrets.name(dataset_name(self._location, table.relation)))
            known = self._names[table] = dataset_namespace(self._location, table.relation), name
        return known

    def spelt(self, name: str) -> str:
        """A table's or a column's name as events have it."""
        return name.lower() if self._lowercase else name

    def column_name(self, table: Table, typed: str) -> str:
        """As in the table's schema. YAML need not spell a column as the warehouse does."""
        known, _ = self._described.get(self.name(table)) or self._describe(table)
        if typed in known:
            return self.spelt(typed)
        by_lower_case = {name.lower(): name for name in known} | {name: name for name in known}
        return self.spelt(by_lower_case[typed.lower()]) if typed.lower() in by_lower_case else typed

    def describe(self, table: Table, also_named: Collection[str] = ()) -> Json:
        """Every mention is whole, because Marquez forgets a description that a later event leaves out.

        It also drops the lineage of a column that the schema lacks, so `also_named` go into the schema.
        """
        namespace, name = self.name(table)
        known, facets = self._described.get((namespace, name)) or self._describe(table)
        if also_named and (unknown := set(also_named).difference(known)):
            more = tuple(column for column in also_named if column in unknown)
            facets = facets | self._schema(self._columns(self._declarations(table), more))
        return {"namespace": namespace, "name": name, "facets": dict(facets)}

    def describe_all(self, tables: Iterable[Table], also_named: Mapping[Table, Iterable[str]] = {}) -> list[Json]:
        """Each dataset once, though a seed and a source may both stand for it."""
        found: dict[tuple[str, str], tuple[Table, dict[str, None]]] = {}
        for table in tables:
            _, columns = found.setdefault(self.name(table), (table, {}))
            columns.update(dict.fromkeys(also_named.get(table, ())))
        return [self.describe(table, columns) for table, columns in found.values()]

    def forget(self, table: Table) -> None:
        """Its next mention describes it anew. Call when it has been traced, which changes its columns."""
        self._described.pop(self.name(table), None)
        del self._names[table]

    def _describe(self, table: Table) -> tuple[tuple[str, ...], Json]:
        declarations = self._declarations(table)
        # Until the manifest is read, a node's types are not known, and a placeholder now would be a second type later.
        awaits_manifest = table.unique_id is not None and table.unique_id not in self._project.nodes
        columns = () if awaits_manifest else self._columns(declarations)
        facets = self._schema(columns)
        if glue := self._location.glue_namespace:
            link = {"namespace": glue, "name": self._secrets.name(glue_name(table.relation)), "type": "TABLE"}
            facets |= facet("symlinks", identifiers=[link])
        nodes = [node for each in declarations if (node := self._project.nodes.get(each.unique_id or ""))]
        for node in reversed(nodes):
            if table.relation == node.pointer:
                node = replace(node, materialized="view", incremental=None)
            facets |= self._declared(node, columns)
        if exposures := {each["unique_id"]: each for node in nodes for each in self._exposures.get(node.unique_id, ())}:
            facets |= facet("dbt_exposures", exposures=list(exposures.values()))
        namespace, name = self.name(table)
        described = tuple([column.name for column in columns]), self._source(namespace) | written(facets)
        self._described[namespace, name] = described
        return described

    def _declarations(self, table: Table) -> list[Table]:
        """All the nodes that stand for the dataset, so that it reads the same through each. The first has priority."""
        same = [each for each in self._tracer.tables_at(table.relation) if self.name(each) == self.name(table)]
        return same if same and (table in same or table.unique_id is None) else [table, *same]

    def _columns(self, declarations: list[Table], also_named: tuple[str, ...] = ()) -> tuple[Column, ...]:
        first, *others = (self._tracer.columns_of(each, also_named) for each in declarations)
        if not others:
            return first
        merged = {column.name: column for column in first}
        for column in chain.from_iterable(others):
            kept = merged.get(column.name, column)
            merged[column.name] = replace(
                kept,
                data_type=kept.data_type or column.data_type,
                description=kept.description or column.description,
                tags=tuple(dict.fromkeys(kept.tags + column.tags)),
                meta={**column.meta, **kept.meta},
            )
        return tuple(merged.values())

    def _schema(self, columns: tuple[Column, ...]) -> Json:
        fields = [self._field(column.name, column.data_type, column.description) for column in columns]
        return facet("schema", fields=fields) if fields else {}

    def _new_field(self, name: str, data_type: str | None, description: str) -> Json:
        field = {"name": self.spelt(name), "type": data_type or UNKNOWN_TYPE}
        if description:
            field["description"] = self._secrets.text(description)
        return field

    def _source(self, namespace: str) -> Json:
        if namespace not in self._sources:
            self._sources[namespace] = written(facet("dataSource", name=namespace, uri=_as_uri(namespace)))
        return self._sources[namespace]

    def _declared(self, node: Node, columns: Iterable[Column]) -> Json:
        facets: Json = {}
        if node.description:
            facets |= facet("documentation", description=self._secrets.text(node.description))
        if owners := self._project.owners(node):
            facets |= facet("ownership", owners=[{"name": self._secrets.text(owner)} for owner in owners])
        tags = tag_list(node.tags, node.meta, self._secrets)
        for column in columns:
            if column.tags or column.meta:
                tags += tag_list(column.tags, column.meta, self._secrets, field=self.spelt(column.name))
        if tags:
            facets |= facet("datasetTags", tags=tags)
        if node.kind is not Kind.SOURCE:
            config = present(
                materialized=node.materialized, access=node.access, group=node.group, incremental=node.incremental
            )
            facets |= facet("dbt_model", config=config)
        return facets


def _as_uri(namespace: str) -> str:
    """The facet's schema wants a URI, which `bigquery`, `duckdb://:memory:` and a path with a space are not."""
    scheme, _, rest = namespace.partition("://")
    if not rest:
        return quote(namespace, safe=":/*") if ":" in namespace else f"{quote(namespace, safe='')}://"
    has_port = re.fullmatch(r"[^:/]+:\d+(/.*)?", rest)
    return f"{scheme.replace('_', '-')}://{quote(rest, safe='/*:' if has_port else '/*')}"
