"""Random edits to random projects, with DuckDB as the judge."""

import random

import duckdb

from dbtol.governance.diff.releases import compare
from dbtol.governance.policy import Policy
from dbtol.model import Kind, Node, Project, Relation

# In 1078, a subquery loses its column and aggregates that of the outer query.
# In 183 and 235, a subquery in FROM comes to read the table beside it.
SEEDS = (*range(12), 183, 235, 1078)
EDITS = 8
MODELS = 7
NAMES = "abcdef"
ROWS = "(values (1, 2, 0), (1, 3, 1), (2, 2, 1), (3, null, 2), (0, 1, 2), (2, 2, 1), (4, 0, 3)) t(a, b, c)"
# Each <kind> is a hole, and an edit fills one of them anew.
FORMS = (
    "select <items> from {p}",
    "select <items> from {p} where <test>",
    "select * from {p}",
    "select *, <value> as <name> from {p}",
    "select * exclude (<column>) from {p}",
    "select * replace (<value> as <column>) from {p}",
    "select distinct <items> from {p}",
    "select count(*) as a, sum(<column>) as b from (select <distinct> <items> from {p})",
    "with s as (select <items> from {p}) select <items> from s",
    "with s as (select <items> from {p} where <test>) select * from s",
    "select <column> as a, sum(<value>) as b, count(*) as c from {p} group by <group>",
    "select <column> as a, max(<value>) as b from {p} group by 1 having b > <number>",
    "select <items>, sum(<column>) over (partition by <column>) as f from {p}",
    "select <items> from {p} qualify rank() over (partition by <column> order by <column>) = 1",
    "select <items> from {p} order by all limit <number>",
    "select x.<column> as a, y.<column> as b, <column> as c from {p} x <join> {q} y on x.<column> = y.<column>",
    "select x.<column> as a, y.<column> as b from {p} x <join> {q} y on x.<column> = y.<column>",
    "select * from {p} <join> (select <column> as a, <value> as <name> from {q}) y using (a)",
    "select <items> from {p} <set> select <items> from {q}",
    "select * from {p} <set> select * from {q}",
    "select <items> from {p} union all by name select <items> from {q}",
    "select <items> from {p} x where exists (select 1 from {q} y where y.<column> = x.<column> + <number>)",
    "select <items>, (select max(<column>) from {q}) as f from {p}",
    "select <column> as a, unnest(range(<column> % 3)) as b from {p}",
    "select <column> as a, n as b from {p}, unnest(range(<column> % 3)) u(n)",
)
CHOICES = {
    "name": NAMES,
    "column": "aaabbbccd",
    "number": "123",
    "distinct": ("distinct", ""),
    "group": ("1", "all", "1, <column>"),
    "join": ("join", "left join", "full join"),
    "set": ("union", "union all", "except", "intersect"),
    "test": ("<column> > <number>", "<column> is not null", "<value> <> <column>"),
    "value": (
        "<column>",
        "<column>",
        "<column> + <number>",
        "<column> % 2",
        "coalesce(<column>, <column>)",
        "<number>",
    ),
    "items": (
        "<value> as a, <value> as b, <value> as c",
        "a, <value> as b, <value> as c",
        "a, b, c",
        "b, a, c",
        "a, b",
        "a, b, c, <value> as <name>",
        "<value> as a, <value> as <name>, c",
    ),
}


def filled(text, chance, kind=None):
    """A tree of text and holes: [kind, part, ...]."""
    parts = text.replace("<>", "!=").replace(" > ", " GT ").replace(">", "<").split("<")
    return [kind, *(fill(part, chance) if at % 2 else part.replace(" GT ", " > ") for at, part in enumerate(parts))]


def fill(kind, chance):
    return filled(chance.choice(CHOICES[kind]), chance, kind)


def text_of(tree):
    return "".join(part if isinstance(part, str) else text_of(part) for part in tree[1:])


def edited(tree, chance):
    holes = [at for at, part in enumerate(tree) if isinstance(part, list)]
    if tree[0] and (not holes or chance.random() < 0.3):
        return fill(tree[0], chance)
    at = chance.choice(holes) if holes else None
    return [edited(part, chance) if place == at else part for place, part in enumerate(tree)]


def build(database, schema, name, sql):
    """The table's columns and rows, or None if it fails."""
    try:
        database.execute(f"create or replace table {schema}.{name} as {sql.replace('@', schema)}")
    except duckdb.Error:
        return None
    table = database.sql(f"from {schema}.{name}")
    return table.columns, sorted(map(repr, table.fetchall()))


def as_project(trees, schema):
    nodes = {}
    for name, tree in trees.items():
        sql = text_of(tree)
        nodes[f"model.p.{name}"] = Node(
            unique_id=f"model.p.{name}",
            kind=Kind.MODEL,
            name=name,
            package="p",
            relation=Relation("", schema, name, f"{schema}.{name}"),
            materialized="table",
            raw_sql=sql,
            compiled_sql=sql.replace("@", schema),
            depends_on=tuple(f"model.p.{each}" for each in trees if f"@.{each}" in sql),
        )
    return Project("p", "duckdb", nodes)


def random_project(database, chance):
    trees, tables = {}, {}
    while len(trees) < MODELS:
        form = chance.choice(FORMS) if len(trees) > 1 else f"select <items> from {ROWS}"
        parents = {key: f"@.{chance.choice([*trees] or [''])}" for key in "pq"}
        tree, name = filled(form.format(**parents), chance), f"m{len(trees)}"
        if table := build(database, "prod", name, text_of(tree)):
            trees[name], tables[name] = tree, table
    return trees, tables


def judge(seed):
    """How many models broke, differed, and were rightly spared."""
    chance, database = random.Random(seed), duckdb.connect(config={"threads": 1})
    database.execute("create schema prod; create schema ci")
    trees, before = random_project(database, chance)
    counts = {"breaks": 0, "changes": 0, "spared": 0}
    for _ in range(EDITS):
        target = chance.choice([*trees][: MODELS - 2])
        new_trees = trees | {target: edited(trees[target], chance)}
        new = as_project(new_trees, "ci")
        report = compare(as_project(trees, "prod"), new, Policy())
        said = {row.unique_id: row.verdict for row in report.rows("impact")}
        counts["spared"] += report.answers["builds"]["spared"]
        failed = set()
        for unique_id, node in new.nodes.items():
            story = f"seed {seed}: {node.name} after {target} became {text_of(new_trees[target])}"
            story += "".join(f"\n{name}: {text_of(tree)}" for name, tree in trees.items())
            is_skipped = not failed.isdisjoint(node.depends_on)
            table = None if is_skipped else build(database, "ci", node.name, node.raw_sql)
            failed.update([] if table else [unique_id])
            assert table == before[node.name] or unique_id in said, story
            assert not table or said.get(unique_id) != "breaks", story
            if unique_id in said:
                counts[said[unique_id]] += 1
    return counts


def test_no_difference_is_called_untouched_and_nothing_that_builds_is_said_to_break():
    judged = [judge(seed) for seed in SEEDS]
    assert all(sum(counts[key] for counts in judged) > 5 for key in ("breaks", "changes", "spared"))
