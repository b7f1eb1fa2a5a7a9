"""`catalog export --no-sql` of real runs, with a marked literal wherever a project can have one."""

import re
from datetime import datetime

import attrs
import pytest

from dbtol.catalog.anomalies.queries import Finding
from dbtol.catalog.anomalies.records import Anomaly, ColumnChange
from dbtol.catalog.fields.values import FieldChange
from dbtol.model import Owner
from dbtol.web.export.without_sql import variables_without_sql, without_sql
from tests.support.workspace import Workspace
from tests.web.exported_site import contents, crawl, export

TABLE = "{{ config(materialized='table') }}"
TESTS = [
    {"accepted_values": {"arguments": {"values": ["Zq9short"]}, "config": {"store_failures": True}}},
    {"accepted_values": {"arguments": {"values": ["Zq9" + "long" * 30]}, "config": {"severity": "warn"}}},
    {"accepted_values": {"arguments": {"values": ["Zq9named", "Zq9a"]}, "name": "known_words"}},
    {"not_null": {"config": {"where": "word <> 'Zq9where'"}}},
]
SOURCE = {"name": "raw", "schema": "main", "tables": [{"name": "words", "columns": [{"name": "word"}]}]}
SOURCE["tables"][0]["columns"][0]["data_tests"] = [{"accepted_values": {"arguments": {"values": ["Zq9source"]}}}]
SCHEMA = {
    "version": 2,
    "sources": [SOURCE],
    "models": [
        {
            "name": "words",
            "config": {"meta": {"measure": {"filter": "word <> 'Zq9bound'"}}},
            "columns": [{"name": "word", "data_tests": TESTS}],
            "data_tests": [{"unique": {"arguments": {"column_name": "word || 'Zq9column'"}}}],
        }
    ],
    "exposures": [{"name": "board", "type": "dashboard", "owner": {"name": "me"}, "depends_on": ["ref('unnamed')"]}],
    "unit_tests": [
        {
            "name": "doubles",
            "model": "doubled",
            "given": [{"input": "ref('words')", "rows": [{"word": "Zq9given"}]}],
            "expect": {"rows": [{"word": "Zq9expected"}]},
        }
    ],
}
UNNAMED = TABLE + " select word || 'Zq9unnamed', 'Zq9bare', 'Zq9x'::enum('Zq9x') as kind from {{ ref('words') }}"
FILES = {
    "macros/m.sql": "{% macro m(a='Zq9default') %}'Zq9macro'{% endmacro %}",
    "models/words.sql": TABLE + " select 'Zq9a' as word",
    "models/doubled.sql": "{{ config(pre_hook=\"select 'Zq9hook'\") }} select word || {{ m() }} as word "
    "from {{ ref('words') }} where word <> 'Zq9filter'",
    "models/unnamed.sql": UNNAMED,
    "models/reader.sql": "select * from {{ ref('unnamed') }}",
    "models/broken.sql": "select nope, 'Zq9broken' from {{ ref('words') }}",
    "models/schema.yml": SCHEMA,
    "tests/singular.sql": "select * from {{ ref('words') }} where word <> 'Zq9singular'",
    "analyses/look.sql": "select 'Zq9analysis'",
}


@pytest.mark.slow
@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_no_literal_is_in_any_file_or_its_name(tmp_path, dbt):
    space = Workspace(tmp_path, dbt).with_project(FILES, **{"on-run-end": ["select 'Zq9end'"]})
    space.run("run")
    space.run("test")
    if dbt == "v1":
        space.run("docs", "generate")

    def marks(site):
        everything = "".join(f"{path}\n{content.decode(errors='replace')}" for path, content in contents(site).items())
        return re.findall(r"(?i).{0,80}zq9\w{0,8}", everything)

    shown = " ".join(marks(export(space, tmp_path / "whole", "--select", "words+", "source:raw")))
    assert all(
        f"Zq9{each}" in shown for each in ("short", "source", "column", "macro", "hook", "broken", "unnamed", "bound")
    )
    site = export(space, tmp_path / "site", "--no-sql")
    assert marks(site) == []
    tests = crawl(site)["tests.html"]
    assert all(name in tests for name in ("accepted_values_words_word", "known_words", "not_null_words_word"))


def test_a_change_of_columns_is_told_without_their_sql():
    changes = (ColumnChange("('Zq9' || id)", "added"), ColumnChange("kind", "retyped", "ENUM('Zq9')", "TEXT"))
    at = datetime(2027, 1, 1)
    finding = Finding("schema", "source.p.raw.a", "a", Anomaly("schema", "schema", at, at, columns=changes).words, at)
    (added, retyped), shown = without_sql((changes, finding))
    assert added.column.startswith("unnamed_") and retyped.words == "kind changed from ENUM to TEXT"
    assert shown.reason == "its columns changed"


def test_a_custom_field_does_not_tell_the_filter_of_measure():
    changes = [
        FieldChange(datetime(2027, 1, 1), name, None, None, "Zq9") for name in ("dbt: measure.filter", "dbt: tier")
    ]
    assert [each.new for each in without_sql(changes)] == ["…", "Zq9"]


def test_a_text_that_is_not_listed_is_not_published():
    @attrs.frozen
    class Sample:
        rows: int
        query: str
        values: list
        by_name: dict
        owner: Owner

    sample = Sample(3, "Zq9", ["Zq9", ("Zq9",)], {"Zq9": 1}, Owner("Finance"))
    shown = variables_without_sql({"sample": sample, "note": "Zq9", "tab": "all"})
    assert shown == {"sample": Sample(3, "", [()], {}, Owner("Finance")), "note": "", "tab": "all"}
