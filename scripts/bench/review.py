"""Times the comparison of `govern review` beside the build that it follows, on DuckDB, and our own peak memory.

usage: python -m scripts.bench.review [v1|v2] [ROWS...]
"""

import json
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
# Runs in a process of its own, whose children are dbt. It notes the clocks around the two steps.
PROGRAM = """
import json, resource, sys, time
from dbtol.governance.review import run
from dbtol.settings import Settings

spent = {}
def clocks():
    used = [resource.getrusage(each) for each in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return time.monotonic(), sum(each.ru_utime + each.ru_stime for each in used)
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


def main(dbt: str = "v1", *sizes: str) -> None:
    for rows in map(int, sizes or ("100000", "10000000")):
        files: dict[str, object] = {name: text.replace("ROWS", str(rows)) for name, text in FILES.items()}
        files["models/schema.yml"] = {"version": 2, "models": [{"name": "orders", "columns": KEYED}]}
        with tempfile.TemporaryDirectory() as folder:
            done = changed(Path(folder), files, dbt).run("-c", PROGRAM, program=sys.executable)
        spent, megabytes, summary = json.loads(done.stdout or sys.exit(done.stderr))
        print(f"{rows:,} rows, dbt {dbt}, {megabytes} MB of our own. {summary}")
        for clock, build, compare in zip(("wall", "CPU"), spent["build"], spent["compare_tables"], strict=True):
            print(f"  {clock}: build {build:.1f} s, compare {compare:.1f} s ({compare / build:.0%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
