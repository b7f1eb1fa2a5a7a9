"""The columns that an expression over one table names."""

from sqlglot import exp

from dbtol.lineage.limits import UntraceableError
from dbtol.lineage.sql.parsing import parsed
from dbtol.warehouses.dialects import DialectRules


def columns_named_in(expression: str, rules: DialectRules) -> list[str]:
    """The table has no name there, so in `address.city` the column is `address`."""
    with parsed(f"select (\n{expression}\n)", rules) as (tree, _):
        if len(list(tree.find_all(exp.Select))) > 1:
            raise UntraceableError("It has a subquery")
        return list(dict.fromkeys(column.parts[0].name for column in tree.find_all(exp.Column)))
