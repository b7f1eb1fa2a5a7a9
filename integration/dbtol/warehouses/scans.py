"""How adapters differ when we count what is in a table."""

from collections.abc import Callable

from attrs import frozen

from dbtol.model import Relation


@frozen
class SizeQuery:
    """For a warehouse whose catalog.json has no sizes. The query reads no rows."""

    sql: Callable[[Relation], str]
    # The column of its answer that has the bytes.
    column: str


@frozen
class Scans:
    # It counts distinct values approximately, which costs a tenth as much.
    approximates: bool = False
    # Formatted with a date or a timestamp. Needed where a session's settings decide how one reads as text.
    epoch_microseconds: str | None = None
    size_query: SizeQuery | None = None
    # These replace some of the adapter's own while dbt lists tables for us.
    listing_macros: str = ""


def _postgres_size(relation: Relation) -> str:
    """A partitioned table has no size of its own. `relpages` would be 0 for a table that has just been built."""
    name = "to_regclass('{}')".format(relation.rendered.replace("'", "''"))
    return (
        f"with recursive parts(id) as (select {name}::oid union select inhrelid from pg_inherits, parts "
        "where inhparent = id) select sum(pg_table_size(id)) as bytes from parts"
    )


APPROXIMATE = Scans(approximates=True)
# The adapter writes an `or` for each table, and DuckDB takes 1.6 s to plan a hundred of them.
DUCKDB = Scans(
    approximates=True,
    listing_macros="""{% macro duckdb__get_catalog_relations_where_clause_sql(relations) %}
      where upper(table_name) in (null{% for each in relations %}, upper('{{ each.identifier }}'){% endfor %})
    {% endmacro %}""",
)
POSTGRES = Scans(size_query=SizeQuery(_postgres_size, "bytes"))
SNOWFLAKE = Scans(approximates=True, epoch_microseconds="date_part(epoch_microsecond, {}::timestamp_tz)")
SPARK = Scans(approximates=True, epoch_microseconds="unix_micros(cast({} as timestamp))")
DATABRICKS = Scans(
    approximates=True,
    epoch_microseconds=SPARK.epoch_microseconds,
    size_query=SizeQuery(lambda relation: f"describe detail {relation.rendered}", "sizeInBytes"),
)
