"""A few of the rows that differ, for the user's terminal. No report holds them."""

from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen

from dbtol.dbt.queries import Connection, Query
from dbtol.governance.pii.personal_columns import personal_columns
from dbtol.governance.policy import Policy
from dbtol.governance.review.comparing import Comparison
from dbtol.governance.review.comparison_sql import sample_sql
from dbtol.messages import log
from dbtol.model import Project
from dbtol.warehouses import warehouse_for


@frozen
class Sample:
    unique_id: str
    # The first says which table has the row.
    columns: tuple[str, ...]
    rows: list[tuple[str, ...]]


def samples_of(
    connection: Connection, tables: Mapping[str, Comparison], releases: Sequence[Project], policy: Policy, limit: int
) -> Iterator[Sample]:
    """A column that either release has as personal data is never fetched."""
    personal = [personal_columns(each, policy) for each in releases]
    dialect, mask = warehouse_for(connection.location.adapter).sql.dialect, connection.profile.secrets.text
    names, queries = {}, []
    for unique_id, table in tables.items():
        found, every = table.found, [each.name for each in table.columns.values()]
        hidden = {name for each in personal for name in each.among(unique_id, every)}
        wanted = [*found.key, *(name for name, count in found.changed.items() if count)] if found.changed else every
        by_name = {each.name: each for each in table.columns.values()}
        if found.rows_differ and (pairs := [by_name[name] for name in wanted if name.lower() not in hidden]):
            names[unique_id] = tuple(each.name for each in pairs)
            queries.append(Query(sample_sql(table.tables, pairs, limit, dialect)))
    for unique_id, answer in zip(
        names, connection.run(queries, connection.options.settings.query_timeout), strict=True
    ):
        if answer.error:
            log.warning("there is no sample of %s: %s", unique_id, answer.error)
        elif rows := [
            (
                "before" if float(before or 0) > float(after or 0) else "after",
                *("null" if each is None else mask(each) for each in cells),
            )
            for before, after, *cells in answer.rows
        ]:
            yield Sample(unique_id, ("", *names[unique_id]), rows)
