"""How adapters differ when we copy a table, or compare two."""

from attrs import frozen

_EMPTY = "create table {copy} as select * from {table} where 1 = 0"
_LIKE = "create table {copy} like {table}"


@frozen
class Comparing:
    # Statements that copy a table without reading its rows, the best first. Each gives a clone or an empty table.
    copies: tuple[str, ...] = (_EMPTY,)
    # Formatted with an array, a struct or a document, where a cast to text refuses one.
    as_text: str | None = None


BIGQUERY = Comparing(("create table {copy} clone {table}", _LIKE), "to_json_string({})")
CLICKHOUSE = Comparing(("create table {copy} as {table}",), "toString({})")
DATABRICKS = Comparing(("create table {copy} shallow clone {table}", _EMPTY))
POSTGRES = Comparing(("create table {copy} (like {table} including constraints including indexes)",))
REDSHIFT = Comparing(("create table {copy} (like {table})",), "json_serialize({})")
# dbt makes transient tables, and a permanent table cannot be a clone of one.
SNOWFLAKE = Comparing(("create transient table {copy} clone {table}", _EMPTY))
SPARK = Comparing((_LIKE,))
TRINO = Comparing(as_text="json_format(cast({} as json))")
# A copy would be a Hive table, into which a model on Iceberg cannot merge.
ATHENA = Comparing((), TRINO.as_text)
TSQL = Comparing(("select * into {copy} from {table} where 1 = 0",))
