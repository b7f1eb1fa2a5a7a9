"""How adapters differ when we copy a table, or compare two."""

from attrs import frozen

_EMPTY = "create table {copy} as select * from {table} where 1 = 0"
_LIKE = "create table {copy} like {table}"


@frozen
class Comparing:
    # These copy a table without reading its rows. `empty` is for where there is no `clone`, or it fails.
    clone: str | None = None
    empty: str | None = _EMPTY
    # Gives an empty copy some rows. None where a limit does not bound the cost.
    fill: str | None = "insert into {copy} select * from {table} limit 1000"
    # Formatted with an array, a struct or a document, where a cast to text refuses one.
    as_text: str | None = None


BIGQUERY = Comparing("create table {copy} clone {table}", _LIKE, fill=None, as_text="to_json_string({})")
CLICKHOUSE = Comparing(empty="create table {copy} as {table}", as_text="toString({})")
DATABRICKS = Comparing("create table {copy} shallow clone {table}")
POSTGRES = Comparing(empty="create table {copy} (like {table} including constraints including indexes)")
REDSHIFT = Comparing(empty="create table {copy} (like {table})", as_text="json_serialize({})")
# dbt makes transient tables, and a permanent table cannot be a clone of one.
SNOWFLAKE = Comparing("create transient table {copy} clone {table}")
SPARK = Comparing(empty=_LIKE)
TRINO = Comparing(as_text="json_format(cast({} as json))")
# A copy would be a Hive table, into which a model on Iceberg cannot merge.
ATHENA = Comparing(empty=None, as_text=TRINO.as_text)
TSQL = Comparing(
    empty="select * into {copy} from {table} where 1 = 0", fill="insert into {copy} select top 1000 * from {table}"
)
