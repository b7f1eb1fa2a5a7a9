"""Times the comparison of `govern review` beside the build that it follows, on DuckDB, and our own peak memory.

usage: python -m scripts.bench.review [DBT:CASE...]    such as v2:100000, for one model of so many rows, or v1:many
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from tests.governance.review.projects import KEYED, changed

# A filter, a join, a window and an aggregate. The edit alters one column in a hundredth of the rows.
FILES = {
    "models/customers.sql": "select range as id, 'region ' || range % 50 as region from range(100000)",
    "models/raw_orders.sql": """
        select range as id, hash(range) % 100000 as customer_id, (hash(range, 1) % 9999)::int as cents,
          date '2025-01-01' + (range % 700)::int as day, 'status ' || range % 5 as status from range(ROWS)""",
    "models/orders.sql": """
        select o.id, customer_id, day, status, region, cents / 100 <<|+ (o.id % 100 = 0)::int>> as usd,
          row_number() over (partition by customer_id order by day, o.id) as nth
        from {{ ref('raw_orders') }} o join {{ ref('customers') }} c on c.id = customer_id""",
    "models/daily.sql": "select day, region, sum(usd) as usd from {{ ref('orders') }} group by all",
}
# One edit below which lie 48 tables of 20 columns and 200,000 rows, each with a join and two tests.
MANY = {
    "models/regions.sql": "select range as region_id, 'region ' || range as region from range(50)",
    "models/t0.sql": f"""
        select range as id, range % 50 as region_id, {", ".join(f"hash(range, {n}) % 999 as c{n}" for n in range(17))}
        from range(200000) <<|where range % 100 > 0>>""",
    **{
        f"models/t{n}.sql": f"""
            select t.* exclude (c0{", region" * (n > 3)}), c0 + {n} as c0, r.region
            from {{{{ ref('t{(n - 1) // 3}') }}}} t join {{{{ ref('regions') }}}} r using (region_id)"""
        for n in range(1, 48)
    },
}
# Runs in a process of its own, whose children are dbt. It notes the clocks around the two steps.
PROGRAM = """
import json, os, sys, time
from dbtol.governance.review import run
from dbtol.settings import Settings

spent = {}
def ticks(pid):
    # Not getrusage, which counts a fork of the preloaded dbt only when the review ends.
    own = sum(map(int, open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[11:15]))
    return own + sum(map(ticks, open(f"/proc/{pid}/task/{pid}/children").read().split()))
def clocks():
    return time.monotonic(), ticks(os.getpid()) / os.sysconf("SC_CLK_TCK")
def timed(name):
    step = getattr(run, name)
    def call(*args, **more):
        before, result = clocks(), step(*args, **more)
        spent[name] = [after - start for after, start in zip(clocks(), before)]
        return result
    setattr(run, name, call)
timed("build"), timed("compare_tables")
report = run.review(run.connect(Settings(), {}), run.Request("prod"))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(json.dumps([spent, int(peak) // 1024, report.summary]))
"""


def files_of(case: str) -> dict[str, object]:
    models = MANY if case == "many" else {name: text.replace("ROWS", case) for name, text in FILES.items()}
    keyed = [{"name": Path(each).stem, "columns": KEYED} for each in models if re.search(r"/(orders|t\d)", each)]
    return {**models, "models/schema.yml": {"version": 2, "models": keyed}}


def main(*cases: str) -> None:
    for dbt, case in (each.split(":") for each in cases or ("v2:100000", "v2:10000000", "v1:many")):
        with tempfile.TemporaryDirectory() as folder:
            done = changed(Path(folder), files_of(case), dbt).run("-c", PROGRAM, program=sys.executable)
        spent, megabytes, summary = json.loads(done.stdout or sys.exit(done.stderr))
        print(f"{case}, dbt {dbt}, {megabytes} MB of our own. {summary}")
        for clock, build, compare in zip(("wall", "CPU"), spent["build"], spent["compare_tables"], strict=True):
            print(f"  {clock}: build {build:.1f} s, compare {compare:.1f} s ({compare / build:.0%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
