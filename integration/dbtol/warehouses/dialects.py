"""How SQL dialects differ in what a name means."""

import re
from collections.abc import Callable

from attrs import evolve, frozen

_PLAIN_NAME = re.compile(r"[^\W\d][\w$]*")


@frozen
class DialectRules:
    # sqlglot's name for it. Empty is sqlglot's own superset.
    dialect: str = ""
    # What becomes of a name without quotes, and of one with them.
    fold: Callable[[str], str] = str
    fold_quoted: Callable[[str], str] = str
    # The select list and WHERE may use the select list's aliases.
    lateral_aliases: bool = False
    # An alias holds throughout its query, and hides a column of the same name.
    global_aliases: bool = False
    # A subquery in FROM may read the tables before it without LATERAL.
    implicit_lateral: bool = False
    # `* rename (a as b)` does not mind that there is no `a`.
    renames_leniently: bool = False
    # A CTE may name itself without RECURSIVE.
    implicit_recursion: bool = False
    # `*` leaves a USING column where the left table has it, not in front.
    using_in_place: bool = False
    # `select ID` gives `id` if that is how the table spells it.
    keeps_stored_spelling: bool = False
    # A second `id` becomes `id_1`.
    numbers_duplicates: bool = False
    # Without an alias, `a::int` is named `a` and `max(a)` is named `max`.
    names_expressions: bool = False
    # `a.lower()` is `lower(a)`.
    method_calls: bool = False
    # `a -> 'key'` reads JSON, though in a call it looks like a lambda.
    json_arrows: bool = False
    # `from 'data.csv'` reads a file.
    reads_files: bool = False
    # `from t, t.items` unnests a column.
    paths_unnest: bool = False
    # A table's alias is a value: its whole row.
    row_values: bool = False
    # `tags.k` may be the name of one column, which is part of a Nested structure.
    dotted_columns: bool = False
    # In `|> set a = 1, b = a`, the second `a` is the new one.
    sets_in_order: bool = False
    # Whether a fault in a CTE that nothing reads fails the statement. None where no such engine has told us.
    checks_unread_ctes: bool | None = None
    # The schema of `db..orders`.
    default_schema: str = "dbo"
    # How VALUES names its columns: a prefix and the first number.
    values_columns: tuple[str, int] = ("col", 1)
    # Words that look like columns and are not.
    keywords: frozenset[str] = frozenset()

    def spell(self, name: str, quoted: bool) -> str:
        """As the warehouse stores a name."""
        return self.fold_quoted(name) if quoted else self.fold(name)

    def spell_declared(self, name: str, quoted: bool) -> str:
        """For a name from YAML or a seed, where a name that needs quotes must have had them."""
        if len(name) > 2 and name[0] + name[-1] in ('""', "``", "[]"):
            return self.fold_quoted(name[1:-1])
        return self.spell(name, quoted or not _PLAIN_NAME.fullmatch(name))


_SESSION = frozenset({"current_role", "current_schema", "current_catalog", "current_user", "session_user"})
_ORACLE_WORDS = frozenset({"sysdate", "systimestamp", "rownum", "rowid", "level", "user"})

GENERIC = DialectRules(
    lateral_aliases=True, json_arrows=True, keywords=_SESSION | {"sysdate", "systimestamp", "rownum"}
)
TRINO = DialectRules("trino", fold=str.lower, fold_quoted=str.lower, keywords=_SESSION | {"current_path"})
ATHENA = evolve(TRINO, dialect="athena")
PRESTO = evolve(TRINO, dialect="presto")
BIGQUERY = DialectRules(
    "bigquery",
    paths_unnest=True,
    row_values=True,
    keywords=frozenset({"_partitiontime", "_partitiondate", "_table_suffix", "_file_name"}),
)
CLICKHOUSE = DialectRules(
    "clickhouse", lateral_aliases=True, global_aliases=True, using_in_place=True, dotted_columns=True
)
SPARK = DialectRules("spark", lateral_aliases=True, sets_in_order=True, keywords=_SESSION | {"_metadata"})
DATABRICKS = evolve(SPARK, dialect="databricks")
HIVE = DialectRules("hive", fold=str.lower, fold_quoted=str.lower, keywords=_SESSION)
DREMIO = DialectRules("dremio", lateral_aliases=True, keywords=_SESSION)
DUCKDB = DialectRules(
    "duckdb",
    lateral_aliases=True,
    using_in_place=True,
    keeps_stored_spelling=True,
    numbers_duplicates=True,
    method_calls=True,
    json_arrows=True,
    reads_files=True,
    row_values=True,
    implicit_lateral=True,
    renames_leniently=True,
    checks_unread_ctes=False,
    values_columns=("col", 0),
    keywords=_SESSION | {"rowid"},
)
MYSQL = DialectRules("mysql", json_arrows=True, values_columns=("column_", 0), keywords=_SESSION)
DORIS = evolve(MYSQL, dialect="doris")
SINGLESTORE = evolve(MYSQL, dialect="singlestore", lateral_aliases=True)
STARROCKS = evolve(MYSQL, dialect="starrocks")
ORACLE = DialectRules("oracle", fold=str.upper, implicit_recursion=True, keywords=_SESSION | _ORACLE_WORDS)
EXASOL = DialectRules("exasol", fold=str.upper, keywords=_SESSION | _ORACLE_WORDS)
POSTGRES = DialectRules(
    "postgres",
    fold=str.lower,
    names_expressions=True,
    values_columns=("column", 1),
    row_values=True,
    json_arrows=True,
    checks_unread_ctes=True,
    keywords=_SESSION | {"user", "ctid"},
)
MATERIALIZE = evolve(POSTGRES, dialect="materialize", checks_unread_ctes=None)
RISINGWAVE = evolve(POSTGRES, dialect="risingwave", checks_unread_ctes=None)
REDSHIFT = DialectRules(
    "redshift",
    fold=str.lower,
    fold_quoted=str.lower,
    lateral_aliases=True,
    names_expressions=True,
    paths_unnest=True,
    keywords=_SESSION | {"user", "current_user_id"},
)
SNOWFLAKE = DialectRules(
    "snowflake",
    fold=str.upper,
    lateral_aliases=True,
    implicit_recursion=True,
    default_schema="public",
    values_columns=("COLUMN", 1),
    keywords=frozenset({"sysdate"}),
)
SQLITE = DialectRules(
    "sqlite",
    implicit_recursion=True,
    using_in_place=True,
    keeps_stored_spelling=True,
    json_arrows=True,
    values_columns=("column", 1),
    keywords=frozenset({"rowid"}),
)
TERADATA = DialectRules("teradata", lateral_aliases=True, keywords=_SESSION | {"user"})
TSQL = DialectRules("tsql", implicit_recursion=True, keywords=_SESSION | {"user", "system_user"})
FABRIC = evolve(TSQL, dialect="fabric")
