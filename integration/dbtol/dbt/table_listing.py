"""What the warehouse says of some tables, without reading a row: their columns, their kind and their size.

It is `docs generate` in a scratch project that has each table as a source. So every adapter answers in its own way,
with a few queries for each database, and names types as it does in the user's own catalog.json.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timezone

from attrs import frozen
from msgspec.structs import replace

from dbtol.dbt.artifacts.catalog_json import read_table_types, read_tables
from dbtol.dbt.artifacts.files import CATALOG
from dbtol.dbt.queries import ColumnsOf, Connection, Query, QueryError, quoting_of
from dbtol.dbt.running import error_in
from dbtol.messages import log
from dbtol.model import Column, Relation, TableFacts
from dbtol.warehouses import warehouse_for


@frozen
class ListedTable:
    facts: TableFacts
    # In the warehouse's words, in lower case, such as `base table`. Empty if it did not say.
    table_type: str
    # The warehouse tells sizes, but the query for this one failed.
    size_failed: bool = False

    @property
    def unbounded_kind(self) -> str | None:
        """What it is, if to read it may cost any amount."""
        if "view" in self.table_type and "materialized" not in self.table_type:
            return "a view"
        if re.search("external|foreign", self.table_type) and not self.facts.size_bytes:
            return "an external table"
        if self.size_failed:
            return "of unknown size"
        return None if self.table_type else "of unknown kind and size"


@frozen
class Listing:
    tables: dict[Relation, ListedTable]
    # Why each of the others was not found.
    errors: dict[Relation, str]


def list_tables(connection: Connection, relations: Iterable[Relation]) -> Listing:
    """Starts dbt once, again where sizes take queries of their own, and again if the catalog lacks some tables."""
    wanted = list(dict.fromkeys(relations))
    # Adapters put names into SQL strings unescaped, and one that breaks the query would leave the others unlisted.
    odd = {each for each in wanted if re.search(r"['\\]", each.dotted)}
    tables = _catalogued(connection, [each for each in wanted if each not in odd])
    tables |= _catalogued(connection, [each for each in wanted if each in odd])
    unlisted = _asked_one_by_one(connection, [each for each in wanted if each not in tables])
    return Listing(tables | unlisted.tables, unlisted.errors)


def _catalogued(connection: Connection, wanted: Sequence[Relation]) -> dict[Relation, ListedTable]:
    if not wanted:
        return {}
    words = ["compile", "--write-catalog"] if connection.dbt.is_v2 else ["docs", "generate"]
    macros = warehouse_for(connection.location.adapter).scans.listing_macros
    with connection.scratch_project({"models/sources.yml": _sources(wanted), "macros/listing.sql": macros}) as folder:
        with connection.started(words, folder, folder) as dbt:
            sizes = _sizes(connection, wanted)
            code, output = dbt.finish()
        path = folder / "target" / CATALOG
        found, types = (read_tables(path), read_table_types(path)) if path.exists() else ({}, {})
    if code:
        log.warning("dbt could not list all the tables: %s", connection.masked(error_in(output)))
    tables = {}
    for unique_id, facts in found.items():
        relation = wanted[int(unique_id.rpartition(".t")[2])]
        size = sizes.get(relation)
        sized = replace(facts, relation=relation, size_bytes=facts.size_bytes if size is None else size)
        tables[relation] = ListedTable(sized, types[unique_id].lower(), relation in sizes and sized.size_bytes is None)
    return tables


def _asked_one_by_one(connection: Connection, relations: Sequence[Relation]) -> Listing:
    """A catalog leaves out some kinds of table, and those of a database that it may not list."""
    answers = connection.run([ColumnsOf(each) for each in relations], connection.options.settings.query_timeout)
    listing, at = Listing({}, {}), datetime.now(timezone.utc)
    for relation, answer in zip(relations, answers, strict=True):
        if columns := tuple(Column(str(name), data_type) for name, data_type in answer.rows):
            listing.tables[relation] = ListedTable(TableFacts(relation, columns, at), "")
        else:
            listing.errors[relation] = answer.error or "it is not in the warehouse"
    return listing


def _sources(relations: Iterable[Relation]) -> str:
    by_schema = defaultdict(list)
    for number, relation in enumerate(relations):
        table = {"name": f"t{number}", "identifier": _as_text(relation.identifier), "quoting": quoting_of(relation)}
        by_schema[relation.database, relation.schema].append(table)
    sources = [
        {"name": f"s{number}", "schema": _as_text(schema), "tables": tables}
        | ({"database": _as_text(database)} if database else {})
        for number, ((database, schema), tables) in enumerate(by_schema.items())
    ]
    return json.dumps({"version": 2, "sources": sources}, ensure_ascii=False)


def _as_text(name: str) -> str:
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", name)


def _sizes(connection: Connection, relations: Collection[Relation]) -> dict[Relation, int | None]:
    """None for a table whose query fails. If the connection does, the listing tells why."""
    size_query = warehouse_for(connection.location.adapter).scans.size_query
    sizes: dict[Relation, int | None] = {}
    if size_query:
        sizes = dict.fromkeys(relations)
        with suppress(QueryError):
            queries = [Query(size_query.sql(relation)) for relation in relations]
            answers = connection.run(queries, connection.options.settings.query_timeout)
            for relation, answer in zip(relations, answers, strict=True):
                if answer.rows and (size := answer.records[0].get(size_query.column)):
                    sizes[relation] = int(float(size))
                elif not answer.error:
                    del sizes[relation]
    return sizes
