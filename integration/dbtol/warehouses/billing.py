"""What each warehouse bills by, and the queries that read its usage views.

A query is formatted with `days`, and goes through dbt's Jinja. Every query gives `query_id`, `started_at` (seconds
since 1970) and `seconds`. One of usage adds `node_id`, `target_name` and `usage`; one of readers adds `reader` and
`relation`. dbt's default query comment is the only link from a query to its node.
"""

from collections.abc import Callable

from attrs import frozen

from dbtol.model import Usage
from dbtol.settings import Settings
from dbtol.settings.variables import VariableRef


@frozen
class Unit:
    name: str
    label: str
    price: VariableRef[float | None]
    # Where dbt's results hold the usage, so that no view need be read.
    in_results: Callable[[Usage], float | None] | None = None
    query: str | None = None
    # What the profile's role needs in order to see the query's rows.
    rights: str = ""


@frozen
class Billing:
    # The ways in which an account may be billed, the commonest first.
    units: tuple[Unit, ...] = ()
    readers_query: str | None = None


_SNOWFLAKE_USAGE = """
select
    h.query_id,
    date_part(epoch_millisecond, h.start_time) / 1000 as started_at,
    h.total_elapsed_time / 1000 as seconds,
    regexp_substr(h.query_text, '"node_id": "([^"]+)"', 1, 1, 'e') as node_id,
    regexp_substr(h.query_text, '"target_name": "([^"]+)"', 1, 1, 'e') as target_name,
    a.credits_attributed_compute + coalesce(a.credits_used_query_acceleration, 0) as usage
from snowflake.account_usage.query_history as h
left join snowflake.account_usage.query_attribution_history as a on a.query_id = h.query_id
where h.start_time >= dateadd(day, -{days}, current_timestamp()) and h.query_text like '%"node_id": "%'
"""
_SNOWFLAKE_READERS = """
select
    h.query_id,
    date_part(epoch_millisecond, h.start_time) / 1000 as started_at,
    h.total_elapsed_time / 1000 as seconds,
    h.user_name as reader,
    o.value:"objectName"::string as relation
from snowflake.account_usage.access_history as a
join snowflake.account_usage.query_history as h on h.query_id = a.query_id,
lateral flatten(input => a.direct_objects_accessed) as o
where a.query_start_time >= dateadd(day, -{days}, current_timestamp()) and h.query_text not like '%"app": "dbt"%'
"""

# The view has to be qualified by the region of the jobs, which is the profile's `location`.
_BIGQUERY_READERS = """
select
    j.job_id as query_id,
    unix_millis(j.start_time) / 1000 as started_at,
    timestamp_diff(j.end_time, j.start_time, millisecond) / 1000 as seconds,
    j.user_email as reader,
    concat(t.project_id, '.', t.dataset_id, '.', t.table_id) as relation
from `region-{{{{ (target.location or 'us') | lower }}}}`.INFORMATION_SCHEMA.JOBS as j, unnest(j.referenced_tables) as t
where j.creation_time >= timestamp_sub(current_timestamp(), interval {days} day)
    and j.job_type = 'QUERY' and j.state = 'DONE' and coalesce(j.statement_type, '') != 'SCRIPT'
    and j.query not like '%"app": "dbt"%'
"""

# There are no DBUs by query, so each billed period of a warehouse is split by the time that queries ran in it.
_DATABRICKS_USAGE = """
with billed as (
    select usage_metadata.warehouse_id as warehouse_id, unix_millis(usage_start_time) / 1000 as opened,
        unix_millis(usage_end_time) / 1000 as closed, sum(usage_quantity) as amount
    from system.billing.usage
    where usage_unit = 'DBU' and usage_metadata.warehouse_id is not null
        and usage_end_time >= current_timestamp() - interval {days} days
    group by 1, 2, 3
),
ran as (
    select statement_id as query_id, compute.warehouse_id as warehouse_id,
        unix_millis(start_time) / 1000 as started_at, unix_millis(end_time) / 1000 as ended_at,
        regexp_extract(statement_text, '"node_id": "([^"]+)"', 1) as node_id,
        regexp_extract(statement_text, '"target_name": "([^"]+)"', 1) as target_name
    from system.query.history
    where end_time >= current_timestamp() - interval {days} days - interval 1 days
),
overlapping as (
    select r.query_id, b.warehouse_id, b.opened, b.amount,
        least(r.ended_at, b.closed) - greatest(r.started_at, b.opened) as seconds
    from ran as r
    join billed as b on b.warehouse_id = r.warehouse_id and r.started_at < b.closed and r.ended_at > b.opened
),
shares as (
    select query_id, amount * seconds / nullif(sum(seconds) over (partition by warehouse_id, opened), 0) as amount
    from overlapping
)
select r.query_id, r.started_at, r.ended_at - r.started_at as seconds, r.node_id, r.target_name, sum(s.amount) as usage
from ran as r
left join shares as s on s.query_id = r.query_id
where r.node_id != '' and r.started_at >= unix_millis(current_timestamp() - interval {days} days) / 1000
group by 1, 2, 3, 4, 5
"""
_DATABRICKS_READERS = """
select distinct
    h.statement_id as query_id,
    unix_millis(h.start_time) / 1000 as started_at,
    h.total_duration_ms / 1000 as seconds,
    h.executed_by as reader,
    l.source_table_full_name as relation
from system.query.history as h
join system.access.table_lineage as l on l.statement_id = h.statement_id
where h.start_time >= current_timestamp() - interval {days} days and h.statement_text not like '%"app": "dbt"%'
    and upper(h.statement_text) not in ('', '<REDACTED>')
"""

_REDSHIFT_QUERIES = """
with ran as (
    select cast(query_id as varchar) as query_id, start_time, end_time, elapsed_time / 1000000.0 as seconds,
        regexp_substr(query_text, '"node_id": "([^"]+)"', 1, 1, 'e') as node_id,
        regexp_substr(query_text, '"target_name": "([^"]+)"', 1, 1, 'e') as target_name
    from sys_query_history
    where start_time >= dateadd(day, -{days}, getdate())
)"""
_REDSHIFT_SERVERLESS_USAGE = f"""{_REDSHIFT_QUERIES},
overlapping as (
    select r.query_id, b.start_time as opened, b.charged_seconds,
        datediff(millisecond, greatest(r.start_time, b.start_time), least(r.end_time, b.end_time)) as spent
    from ran as r
    join sys_serverless_usage as b on r.start_time < b.end_time and r.end_time > b.start_time
),
shares as (
    select query_id,
        cast(charged_seconds as float) / 3600 * spent / nullif(sum(spent) over (partition by opened), 0) as amount
    from overlapping
)
select r.query_id, extract(epoch from r.start_time) as started_at, r.seconds, r.node_id, r.target_name,
    sum(s.amount) as usage
from ran as r
left join shares as s on s.query_id = r.query_id
where r.node_id != ''
group by 1, 2, 3, 4, 5
"""
_REDSHIFT_PROVISIONED_USAGE = f"""{_REDSHIFT_QUERIES}
select query_id, extract(epoch from start_time) as started_at, seconds, node_id, target_name,
    cast(seconds as float) / 3600 * (select nullif(count(distinct node), 0) from stv_slices) as usage
from ran
where node_id != ''
"""
_REDSHIFT_READERS = """
select distinct
    cast(h.query_id as varchar) as query_id,
    extract(epoch from h.start_time) as started_at,
    h.elapsed_time / 1000000.0 as seconds,
    trim(h.username) as reader,
    trim(d.table_name) as relation
from sys_query_history as h
join sys_query_detail as d on d.query_id = h.query_id and trim(d.step_name) = 'scan'
where h.start_time >= dateadd(day, -{days}, getdate()) and h.query_text not like '%"app": "dbt"%'
"""

_SNOWFLAKE_RIGHTS = "The role needs to read SNOWFLAKE.ACCOUNT_USAGE, as with the database role GOVERNANCE_VIEWER."
_DATABRICKS_RIGHTS = (
    "The user needs SELECT on system.query.history and system.billing.usage, and to be an account admin or in the "
    "group databricks_pii_access, or else statement_text is redacted. With customer-managed keys it may be empty."
)
# https://docs.aws.amazon.com/redshift/latest/dg/SYS_SERVERLESS_USAGE.html
_REDSHIFT_RIGHTS = (
    "SYS_SERVERLESS_USAGE is visible only to superusers. In SYS_QUERY_HISTORY and STV_SLICES, a user needs "
    "SYSLOG ACCESS UNRESTRICTED to see more than their own rows."
)


def _per(amount: int | None, size: int) -> float | None:
    return None if amount is None else amount / size


SNOWFLAKE = Billing(
    (Unit("credits", "credits", Settings.price_per_credit, query=_SNOWFLAKE_USAGE, rights=_SNOWFLAKE_RIGHTS),),
    _SNOWFLAKE_READERS,
)
BIGQUERY = Billing(
    (
        Unit("tib", "TiB billed", Settings.price_per_tib, lambda usage: _per(usage.bytes_billed, 2**40)),
        Unit("slot_hours", "slot hours", Settings.price_per_slot_hour, lambda usage: _per(usage.slot_ms, 3_600_000)),
    ),
    _BIGQUERY_READERS,
)
DATABRICKS = Billing(
    (Unit("dbus", "DBUs", Settings.price_per_dbu, query=_DATABRICKS_USAGE, rights=_DATABRICKS_RIGHTS),),
    _DATABRICKS_READERS,
)
REDSHIFT = Billing(
    (
        Unit(
            "rpu_hours",
            "RPU-hours",
            Settings.price_per_rpu_hour,
            query=_REDSHIFT_SERVERLESS_USAGE,
            rights=_REDSHIFT_RIGHTS,
        ),
        Unit(
            "node_hours",
            "node-hours",
            Settings.price_per_node_hour,
            query=_REDSHIFT_PROVISIONED_USAGE,
            rights=_REDSHIFT_RIGHTS,
        ),
    ),
    _REDSHIFT_READERS,
)
