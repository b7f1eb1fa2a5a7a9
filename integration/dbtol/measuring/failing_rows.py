"""A few of the rows that a test finds, for the user's terminal. Nothing of them is stored."""

import re

import sqlglot
from attrs import frozen
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dbtol.dbt.queries import Connection, Query
from dbtol.errors import DbtOlError
from dbtol.governance.pii.personal_columns import PersonalColumns
from dbtol.measuring.personal_columns import find_personal_columns
from dbtol.measuring.users_project import UsersProject
from dbtol.model import Node, Project
from dbtol.secrets import MASK
from dbtol.warehouses import warehouse_for

# The count that dbt's own tests give beside a value.
_COUNT = "n_records"
_PLACE = "dbt_ol_test"


@frozen
class FailingRows:
    columns: tuple[str, ...]
    rows: list[tuple[str | None, ...]]
    # The columns whose values are masked.
    hidden: list[str]


def failing_rows(connection: Connection, unique_id: str, name: str, limit: int, *, show_pii: bool) -> FailingRows:
    """The test is compiled again, since the SQL that the catalog has is masked."""
    connection.read_secrets()
    with connection.scratch_folder() as scratch:
        users = UsersProject(connection, scratch)
        project = users.compiled([name])
        if not (test := project.nodes.get(unique_id)) or not test.compiled_sql:
            raise DbtOlError(f"the project in {connection.project.directory} has no test {unique_id}")
        personal = None if show_pii else find_personal_columns(connection, users, project, test.depends_on)
    outer = exp.select("*").from_(_PLACE).limit(limit).sql(warehouse_for(connection.location.adapter).sql.dialect)
    sql = outer.replace(_PLACE, f"(\n{_with_whole_rows(test)}\n) {_PLACE}")
    (answer,) = connection.run([Query(sql)], connection.options.settings.query_timeout)
    if answer.error:
        raise DbtOlError(f"the query of {name} failed: {answer.error}")
    hidden = [each for each in answer.columns if personal and _may_be_personal(each, test, project, personal)]
    rows = [
        tuple(MASK if cell and column in hidden else cell for column, cell in zip(answer.columns, row, strict=True))
        for row in answer.rows
    ]
    return FailingRows(answer.columns, rows, hidden)


def _with_whole_rows(test: Node) -> str:
    """dbt's `not_null` selects only its column, and a list of nulls tells nothing."""
    sql, about = test.compiled_sql or "", test.test
    if about and about.column and (about.generic_name, about.package) == ("not_null", None):
        return re.sub(rf"(?m)^select {re.escape(about.column)}$", "select *", sql)
    return sql


def _may_be_personal(column: str, test: Node, project: Project, personal: PersonalColumns) -> bool:
    """A test may give a value any name. So of a table with personal data, only a column known to have none shows."""
    holders = [each for each in test.depends_on if each in personal.reached]
    if column.lower() == _COUNT or not holders:
        return False
    tested = test.test.column if test.test and test.test.generic_name and not test.test.package else None
    # dbt's own tests rename only the column under test.
    if tested and column.lower() in ("unique_field", "value_field", "from_field"):
        column = tested.strip('"`[]')
    elif not tested:
        is_known = any(_has(project.nodes[each], column, personal) for each in test.depends_on)
        if not is_known or _may_rename_to(column, test.compiled_sql or "", warehouse_for(project.adapter).sql.dialect):
            return True
    return any(personal.among(each, [column]) for each in holders)


def _may_rename_to(column: str, sql: str, dialect: str) -> bool:
    """As in `email as id`, or by position, in a union or a list of column names."""
    try:
        query = sqlglot.parse_one(sql, dialect)
    except SqlglotError:
        return True
    aliases = (each for each in query.find_all(exp.Alias) if each.alias.lower() == column.lower())
    return (
        any(not isinstance(each.this, exp.Column) or each.this.name.lower() != column.lower() for each in aliases)
        or any(each.columns for each in query.find_all(exp.TableAlias))
        or query.find(exp.Union) is not None
    )


def _has(table: Node, column: str, personal: PersonalColumns) -> bool:
    names = (
        *personal.traced.get(table.unique_id, ()),
        *(each.name for each in table.columns),
        *(table.seed_header or ()),
    )
    return column.lower() in map(str.lower, names)
