"""The queries that compare two tables inside the warehouse. All but the sample answer with one row of counts."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from attrs import frozen
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dbtol.model import Column, Relation
from dbtol.warehouses import Warehouse

Family = Literal["exact", "single", "double", "moment", "text", "plain", "nested"]
_Type = exp.DType
_FAMILIES: dict[Family, set[exp.DType]] = {
    "single": {_Type.FLOAT},
    "double": {_Type.DOUBLE},
    "exact": exp.DataType.NUMERIC_TYPES - {_Type.BIT, _Type.MONEY, _Type.SMALLMONEY},
    "plain": {_Type.BOOLEAN, _Type.BIT, _Type.UUID, _Type.TIME, _Type.TIMETZ, _Type.BINARY, _Type.VARBINARY},
    "moment": exp.DataType.TEMPORAL_TYPES,
    "text": exp.DataType.TEXT_TYPES | {_Type.BPCHAR},
}
_NUMBERS = {"exact", "single", "double"}
# The share by which two floats may differ. A sum of millions of doubles moves by less when its order changes.
_TOLERANCES = {"single": 1e-6, "double": 1e-10}
# Below this size the tolerance stops shrinking, so that 0.1 + 0.2 - 0.3 is 0.
_SMALL = 0.01
_ROWS = "dbt_ol_rows"


@frozen
class Pair:
    """A column of both tables, as two expressions that can be compared."""

    name: str
    before: str
    after: str
    # For floats.
    tolerance: float | None = None


def pair_of(before: Column, after: Column, warehouse: Warehouse) -> Pair:
    dialect = warehouse.sql.dialect
    columns = [exp.column(each.name, quoted=True) for each in (before, after)]
    kinds, families = zip(*(_type_of(each.data_type or "", dialect) for each in (before, after)), strict=True)

    def cast(to: exp.DType) -> list[str]:
        return [exp.cast(each, to).sql(dialect) for each in columns]

    tolerance = None
    if _NUMBERS.issuperset(families) and set(families) != {"exact"}:
        both, tolerance = cast(_Type.DOUBLE), max(_TOLERANCES.get(each, 0) for each in families)
    elif families == ("moment", "moment") and kinds[0] != kinds[1]:
        both = cast(_Type.TIMESTAMP)
    elif families in (("exact", "exact"), ("text", "text")) or (kinds[0] == kinds[1] and "nested" not in families):
        both = [each.sql(dialect) for each in columns]
    else:
        as_text = warehouse.comparing.as_text
        both = [
            as_text.format(column.sql(dialect)) if as_text and family == "nested" else text
            for column, family, text in zip(columns, families, cast(_Type.TEXT), strict=True)
        ]
    return Pair(after.name, both[0], both[1], tolerance)


@lru_cache(maxsize=1024)
def _type_of(data_type: str, dialect: str) -> tuple[object, Family]:
    try:
        kind = exp.DataType.build(data_type, dialect=dialect, udt=True).this
    except (SqlglotError, ValueError):
        return data_type, "nested"
    return kind, next((family for family, kinds in _FAMILIES.items() if kind in kinds), "nested")


@frozen
class Tables:
    before: Relation
    after: Relation
    # The user's own SQL for the rows to read, which goes in as it is.
    condition: str | None

    def rows_of(self, side: str, *conditions: str) -> str:
        """BigQuery takes a column that is named like its table for the whole row, unless the table has an alias."""
        relation = self.before if side == "before" else self.after
        where = " and ".join([*([f"(\n{self.condition}\n)"] if self.condition else []), *conditions])
        return f"from {relation.rendered} dbt_ol_table{where and ' where '}{where}"


def count_sql(tables: Tables) -> str:
    return f"select count(*) as n {tables.rows_of('after')}"


def by_key_sql(tables: Tables, key: Sequence[Pair], others: Sequence[Pair], *, is_tested: bool) -> str:
    """Gives the rows before and after, those with a key before, those joined, those in both, and one for each other.

    The key is sound if it is never null before, and the join has as many rows as the new table. A join on one that
    repeats on both sides could have any size, so the new table joins no rows unless its key is unique, or `is_tested`.
    """

    def side(name: str) -> str:
        keys = [getattr(each, name) for each in key]
        values = ", ".join(f"{getattr(each, name)} as c{at}" for at, each in enumerate((*key, *others)))
        if name == "before" or is_tested:
            return f"select {values} {tables.rows_of(name)}"
        faults = " or ".join(["count(*) > 1", *(f"count({each}) = 0" for each in keys)])
        repeated = f"select 1 as one {tables.rows_of(name)} group by {', '.join(keys)} having {faults}"
        return f"select {values} {tables.rows_of(name, f'(select count(*) from ({repeated}) dbt_ol_keys) = 0')}"

    matched = "b.c0 is not null"
    differing = [f"{_differs(f'b.c{at}', f'a.c{at}', each)} and {matched}" for at, each in enumerate(others, len(key))]
    counts = ["count(*)", "count(b.c0)", *(f"count(case when {each} then 1 end)" for each in differing)]
    keyed = f"count(case when {' and '.join(f'{each.before} is not null' for each in key)} then 1 end)"
    on = " and ".join(f"b.c{at} = a.c{at}" for at in range(len(key)))
    return (
        "select rows_before, rows_after, keyed, dbt_ol_counts.*\n"
        f"from (select count(*) as rows_before, {keyed} as keyed {tables.rows_of('before')}) dbt_ol_before\n"
        f"cross join (select count(*) as rows_after {tables.rows_of('after')}) dbt_ol_after\n"
        f"cross join (select {', '.join(f'{each} as n{at}' for at, each in enumerate(counts))}\n"
        f"from ({side('after')}) a\nleft join ({side('before')}) b on {on}) dbt_ol_counts"
    )


def _differs(before: str, after: str, pair: Pair) -> str:
    same = [f"{before} = {after}", f"{before} is null and {after} is null"]
    if pair.tolerance:
        same.append(f"abs({before} - {after}) / (abs({before}) + {_SMALL}) < {pair.tolerance}")
        same.append(f"{before} <> {before} and {after} <> {after}")  # NaN, where it does not equal itself.
    return f"case when {' or '.join(same)} then 0 else 1 end = 1"


def whole_rows_sql(tables: Tables, columns: Sequence[Pair]) -> str:
    """Gives the rows before and after, and those added and removed. A row that is there twice counts twice."""
    return (
        "select sum(b) as rows_before, sum(a) as rows_after, sum(case when a > b then a - b else 0 end) as added, "
        f"sum(case when b > a then b - a else 0 end) as removed from ({_grouped(tables, columns)}) {_ROWS}"
    )


def sample_sql(tables: Tables, columns: Sequence[Pair], limit: int, dialect: str) -> str:
    """Gives the rows that one table has more often, each after its counts in both, ordered by the first column."""
    outer = exp.select("*").from_(_ROWS).where("a <> b").order_by("v0", "a").limit(limit).sql(dialect)
    return outer.replace(_ROWS, f"({_grouped(tables, columns, with_values=True)}) {_ROWS}")


def _grouped(tables: Tables, columns: Sequence[Pair], *, with_values: bool = False) -> str:
    def side(name: str, is_after: int) -> str:
        values = "".join(f", {getattr(each, name)} as c{at}" for at, each in enumerate(columns))
        return f"select {is_after} as is_after{values} {tables.rows_of(name)}"

    groups = [_rounded(f"c{at}", each.tolerance) for at, each in enumerate(columns)]
    values = [f", {f'min(c{at})' if each.tolerance else f'c{at}'} as v{at}" for at, each in enumerate(columns)]
    return (
        f"select count(*) - sum(is_after) as b, sum(is_after) as a{''.join(values) if with_values else ''}\n"
        f"from ({side('before', 0)}\nunion all {side('after', 1)}) dbt_ol_both"
        + (f"\ngroup by {', '.join(groups)}" if groups else "")
    )


def _rounded(value: str, tolerance: float | None) -> str:
    """By its logarithm, so that a step is a share of its size. The odd offset keeps round numbers off the edges."""
    if tolerance is None:
        return value
    steps = f"floor((ln(abs({value}) + {_SMALL}) - ln({_SMALL})) * {round(1 / tolerance)} + 0.318)"
    return f"sign({value}) * {steps} + 0"
