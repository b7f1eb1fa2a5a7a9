import re
from pathlib import Path

import pytest
from sqlglot.dialects import DIALECTS

from dbtol.warehouses import WAREHOUSES
from tests.lineage.projects import edges, trace

SCHEMA = {
    "db.raw.t": ["a", "b"],
    "db.raw.u": ["a", "c"],
    "db.raw.orders": ["id", "customer_id", "status", "amount", "tax", "ordered_at"],
    "db.raw.customers": ["id", "name", "email"],
    "db.raw.events": ["id", "user_id", "ts", "payload", "tags"],
    "db.raw.sales": ["region", "quarter", "revenue"],
}
TEXT = Path(__file__).with_name("dialects.sql").read_text()
CASES = [
    pytest.param(dialect, sql, expected, id=f"{dialect}: {name}")
    for dialects, name, sql, expected in re.findall(r"(?ms)^-- ([a-z ]+): (.+?)\n(.+?)\n=> (.*?)$", TEXT)
    for dialect in dialects.split()
]


@pytest.mark.parametrize(("dialect", "sql", "expected"), CASES)
def test_case(dialect, sql, expected):
    lineage = trace(sql, SCHEMA, dialect)
    found = [f"{name}={','.join(sorted(inputs))}".lower() for name, inputs in edges(lineage).items()]
    assert " ".join(found + ["!"] * bool(lineage.gaps)) == expected, lineage.gaps


def test_every_dialect_has_cases():
    named = {warehouse.sql.dialect for warehouse in WAREHOUSES.values() if warehouse.has_naming_rule}
    assert named <= {case.values[0] for case in CASES}


def test_every_dialect_of_sqlglot_that_an_adapter_speaks_is_used():
    without_adapter = {"dax", "drill", "druid", "dune", "prql", "solr", "spark2", "tableau"}
    assert {each.sql.dialect for each in WAREHOUSES.values()} == {name.lower() for name in DIALECTS} - without_adapter


@pytest.mark.parametrize("adapter", [name for name, each in WAREHOUSES.items() if not each.has_naming_rule])
def test_standard_sql_in_the_remaining_dialects(adapter):
    for dialect, sql, expected in (case.values for case in CASES):
        if dialect == "other":
            test_case(adapter, sql, expected)
