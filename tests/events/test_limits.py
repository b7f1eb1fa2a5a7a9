"""An event's size is bounded, and the event says what it lacks."""

import json

import pytest

from dbtol.events.size_limits import MAX_COLUMN_LINEAGE_BYTES, MAX_EVENT_BYTES
from tests.support.events import column_sources, end_of, lineage_of, names
from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow

COLUMNS = [f"column_{n}" for n in range(400)]


def pivots(count):
    """Over a hash of all the columns."""
    cases = ", ".join(f"max(case when id = {n} then hash end) as pivot_{n}" for n in range(count))
    hashed = f"select id, md5(concat({', '.join(COLUMNS)})) as hash from {{{{ ref('wide') }}}}"
    return f"with hashed as ({hashed}) select {cases}, id from hashed group by id"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("limits")).with_project(
        {
            "models/wide.sql": f"select 1 as id, {', '.join(f'1 as {name}' for name in COLUMNS)}",
            "models/few.sql": pivots(2),
            "models/some.sql": pivots(30),
            "models/many.sql": pivots(400),
            "models/too_many.sql": pivots(700),
        }
    )
    done = space.run("run")
    assert done.code == 0, done.stdout
    return space, done.events


def gaps(event):
    return [each["errorMessage"] for each in event["run"]["facets"].get("extractionError", {}).get("errors", [])]


def formulas(event):
    fields = event["outputs"][0]["facets"]["columnLineage"]["fields"]
    return {each["transformations"][0]["description"] for each in fields["pivot_0"]["inputFields"]}


def test_formulas_go_first_and_every_edge_stays(built):
    few, some = end_of(built[1], "few"), end_of(built[1], "some")
    assert gaps(few) == [] and any("md5" in formula for formula in formulas(few))
    assert gaps(some) == ["The column lineage is past the limit of 4 MB for one event, so it leaves out the formulas."]
    assert formulas(some) == {"transformed"}
    assert [len(sources) for sources in column_sources(some).values()] == [401] * 30 + [1]


def test_then_the_widest_columns_go_and_the_gap_counts_them(built):
    space, events = built
    end = end_of(events, "many")
    (output,) = end["outputs"]
    sources = column_sources(end)
    assert len(json.dumps(output["facets"]["columnLineage"], separators=(",", ":"))) <= MAX_COLUMN_LINEAGE_BYTES
    assert sources.pop("id") == ["tiny.main.wide.id"] and {len(each) for each in sources.values()} == {401}
    assert f"the {400 - len(sources)} of 401 columns that have the most inputs" in gaps(end)[0]
    assert len(output["facets"]["schema"]["fields"]) == 401
    assert lineage_of(space.run("send-events").events) == lineage_of(events)


def test_a_model_with_too_many_edges_to_hold_is_refused_and_keeps_its_tables(built):
    end = end_of(built[1], "too_many")
    assert "past the limit of 250,000 columns and edges" in gaps(end)[0]
    assert (names(end["inputs"]), names(end["outputs"])) == (["tiny.main.wide"], ["tiny.main.too_many"])


def test_any_other_part_that_makes_an_event_too_large_is_left_out_and_named(built, tmp_path):
    space = built[0].copy_to(tmp_path)
    manifest = json.loads((space.target / "manifest.json").read_bytes())
    manifest["nodes"]["model.tiny.few"]["description"] = "word " * (MAX_EVENT_BYTES // 5)
    space.write({"target/manifest.json": manifest})
    end = end_of(space.run("send-events").events, "few")
    assert end["run"]["facets"]["dbt_omitted"]["facets"] == ["tiny.main.few:documentation"]
    assert len(column_sources(end)) == 3
    assert max(map(len, space.event_file.read_bytes().splitlines())) <= MAX_EVENT_BYTES
