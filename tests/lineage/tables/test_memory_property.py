"""Whatever is edited, selected or broken, events have the lineage of a fresh trace of the tables as they stand.

DuckDB is the judge of which builds fail, and of what columns each table has.
"""

import random
from contextlib import closing
from datetime import datetime, timedelta, timezone

import duckdb
import msgspec
import orjson
import pytest
from msgspec.structs import replace

from dbtol import model as m
from dbtol.events.builder import EventBuilder
from dbtol.lineage import Tracer
from dbtol.model.memory import Recalled
from dbtol.runfolders.run_memory import RunMemory
from dbtol.secrets import Secrets
from dbtol.secrets.node_text import NodeRedactor
from dbtol.settings import Settings
from tests.lineage.projects import node

LOCATION = m.WarehouseLocation("duckdb", "duckdb://memory")
JOB = m.Job("dbt", "nightly", "relation")
NAMES = "abcdef"
STEPS = 40


class Team:
    """Edits a project, and runs parts of it in fresh target folders."""

    def __init__(self, seed, home):
        self.random = random.Random(seed)
        self.settings = Settings({"OPENLINEAGE_DBT_HOME": str(home)})
        self.database = duckdb.connect(config={"threads": 1})
        self.now = datetime(2027, 1, 1, tzinfo=timezone.utc)
        self.nodes = {"raw": node("source.p.raw.raw", "memory.main.raw", source=m.Source("raw"), columns=["gone"])}
        # By table, the fields of its column lineage.
        self.standing = {}
        self.catalog = {}
        self.load_source()
        for number in range(6):
            self.edit(f"m{number}")

    def tick(self):
        self.now += timedelta(seconds=1)
        return self.now

    def columns(self, name):
        query = "select column_name from duckdb_columns where table_name = ? order by column_index"
        return [row[0] for row in self.database.execute(query, [name]).fetchall()]

    def real_tables(self, nodes):
        return {
            each.unique_id: m.TableFacts(each.relation, tuple(m.Column(c, "INTEGER") for c in columns), self.now)
            for each in nodes
            if (columns := self.columns(each.name))
        }

    def load_source(self):
        """Nothing but a catalog.json tells of a source's columns."""
        columns = self.random.sample(NAMES, self.random.randint(2, 4))
        self.database.execute(f"create or replace table raw ({', '.join(f'{each} int' for each in columns)})")
        self.generate_docs()

    def generate_docs(self):
        self.tick()
        self.catalog = self.real_tables(self.nodes.values())
        with closing(RunMemory(self.settings, Secrets())) as memory:
            memory.tracer(m.Project("p", "duckdb", {}, tables=self.catalog), LOCATION)

    def edit(self, name):
        above = list(self.nodes)[: list(self.nodes).index(name)] if name in self.nodes else list(self.nodes)
        one, two = (self.random.choice(above) for _ in range(2))
        x, y = (self.random.choice(self.columns(each) or NAMES) for each in (one, two))
        new = f"n{self.random.randrange(10**6)}"
        sql = self.random.choice(
            [
                f"select * from main.{one}",
                f"select *, {x} + 1 as {new} from main.{one}",
                f"select * exclude ({x}), {x} as {new} from main.{one}",
                f"select {x}, count(*) as {new} from main.{one} group by 1",
                f"select l.*, r.{y} as {new} from main.{one} l join main.{two} r on l.{x} = r.{y}",
                f"select * from main.{one} union all by name select * from main.{two}",
                f"select *, typo from main.{one}" if self.standing else f"from main.{one}",
            ]
        )
        parents = [self.nodes[each] for each in dict.fromkeys((one, two)) if f"main.{each}" in sql]
        stale_yaml = self.random.sample(["gone", *NAMES], 2)
        self.nodes[name] = node(
            f"model.p.{name}", f"memory.main.{name}", parents=parents, columns=stale_yaml, compiled_sql=sql
        )

    def fresh_trace(self, model):
        parents = [each for each in self.nodes.values() if each.unique_id in model.depends_on]
        bare = {each.unique_id: replace(each, columns=()) for each in (*parents, model)}
        lineage = Tracer(m.Project("p", "duckdb", bare, tables=self.real_tables(parents))).trace(
            model, model.compiled_sql
        )
        assert lineage.whole
        return {
            column: {(edge.table.relation.dotted, edge.column, edge.formula or edge.kind.value) for edge in edges}
            for column, edges in lineage.columns.items()
        }

    def build(self, model, unbuilt):
        if not unbuilt.isdisjoint(model.depends_on):
            return m.Status.SKIPPED
        try:
            self.database.execute(f"create or replace table {model.name} as {model.compiled_sql}")
        except duckdb.Error:
            return m.Status.ERROR
        self.standing[model.name] = self.fresh_trace(model)
        assert list(self.standing[model.name]) == self.columns(model.name)
        return m.Status.SUCCESS

    def run(self):
        models = list(self.nodes.values())[1:]
        chosen = self.random.sample(models, self.random.choice([1, 1, 2, 3, len(models)]))
        invocation = m.Invocation(
            run_id="01a2dc01-b33a-78af-818f-84a387e6d25d",
            command="run",
            started_at=self.tick(),
            project_name="p",
            location=LOCATION,
            job=JOB,
        )
        results, unbuilt = [], set()
        for model in (each for each in models if each in chosen):
            if (status := self.build(model, unbuilt)) is not m.Status.SUCCESS:
                unbuilt.add(model.unique_id)
            sql = None if status is m.Status.SKIPPED else model.compiled_sql
            results.append(m.NodeResult(model.unique_id, status, self.tick(), self.tick(), sql=sql))
        # Some runs are in the folder that has the last catalog.json, however old it is by now.
        tables = self.catalog if self.random.random() < 0.3 else {}
        nodes = {each.unique_id: replace(each, compiled_sql=None) for each in self.nodes.values()}
        return m.Run(invocation, m.Project("p", "duckdb", nodes, tables=tables), tuple(results))


def outputs_of(run, settings):
    """By table, its facets after the run; and what the memory gave."""
    with closing(RunMemory(settings, Secrets())) as memory:
        builder = EventBuilder(run.invocation, NodeRedactor(Secrets(), frozenset()), settings, memory.tracer)
        builder.use_project(run.project)
        ends = [list(builder.node_ended(result))[-1] for result in run.results]
    outputs = [each for event in ends for each in orjson.loads(orjson.dumps(event.body))["outputs"]]
    return {each["name"].rpartition(".")[2]: each["facets"] for each in outputs}, memory.recalled


def fields_of(facets):
    return {
        column: {
            (each["name"], each["field"], each["transformations"][0]["description"]) for each in field["inputFields"]
        }
        for column, field in facets.get("columnLineage", {"fields": {}})["fields"].items()
    }


@pytest.mark.parametrize("seed", range(6))
def test_lineage_from_memory_equals_a_fresh_trace_and_a_replay_elsewhere_equals_both(seed, tmp_path):
    team, elsewhere = Team(seed, tmp_path / "home"), Settings({"OPENLINEAGE_DBT_HOME": str(tmp_path / "elsewhere")})
    statuses = set()
    for _ in range(STEPS):
        if team.random.random() < 0.6:
            team.edit(team.random.choice(list(team.nodes)[1:]))
        if team.random.random() < 0.15:
            team.random.choice([team.generate_docs, team.load_source])()
        run = team.run()
        statuses |= {result.status for result in run.results}
        outputs, recalled = outputs_of(run, team.settings)
        for name, facets in outputs.items():
            assert fields_of(facets) == team.standing.get(name, {}), name
            if name in team.standing:
                assert [field["name"] for field in facets["schema"]["fields"]] == team.columns(name)
        kept = msgspec.json.decode(msgspec.json.encode(recalled), type=Recalled)
        assert outputs_of(replace(run, project=replace(run.project, recalled=kept)), elsewhere)[0] == outputs
    assert {m.Status.SUCCESS, m.Status.ERROR} <= statuses
