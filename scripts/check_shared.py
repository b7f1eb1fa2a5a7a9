"""Runs the shared checkers on this checkout: the events of real runs in every mode, as dbt made them and as
consumers take them, then the cases.

usage: python -m scripts.check_shared
"""

import itertools
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from scripts.bench.projects import TOOLS, generate
from tests.support.workspace import DBT_OL, ROOT, Workspace

MODES = (("v1",), ("v1", "--consume-structured-logs"), ("v2",))
VARIABLES = ("{}", "{break_model: true}", "{break_test: true}")
GENERATED_MODELS = 60


def check(title: str, *words: object) -> bool:
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    said = done.stdout + done.stderr if done.returncode else done.stdout.splitlines()[-1]
    print(f"{title}: {said}", flush=True)
    return done.returncode == 0


def rewrite_events(space: Workspace, events: list[dict[str, object]]) -> None:
    space.event_file.write_text("".join(f"{json.dumps(event)}\n" for event in events), "utf-8")


def drop_version_pointers(space: Workspace) -> None:
    """check_events.py knows one table a node, and not the view that dbt builds over a model's latest version."""
    events = space.events()
    for event in events:
        tables = {output["name"] for output in event["outputs"]}
        pointers = {versioned[1] for name in tables if (versioned := re.fullmatch(r"(.+)_v\d+", name))}
        event["outputs"] = [output for output in event["outputs"] if output["name"] not in pointers]
    rewrite_events(space, events)


def check_run(mode: tuple[str, ...], variables: str | None) -> bool:
    """Of the shop, or of a generated project if there are no `variables`."""
    with tempfile.TemporaryDirectory() as root:
        space = Workspace(root, mode[0])
        if variables:
            space.with_shop()
        else:
            generate(space.project, GENERATED_MODELS)
        held = []
        for words in (["build", "--vars", variables or "{}", *mode[1:]], ["send-events"]):
            space.event_file.unlink(missing_ok=True)
            space.run(*words)
            title = f"{'shop' if variables else 'generated'}, {' '.join(mode)}, {words[0]} {variables or ''}"
            database = next(space.project.glob("*.duckdb"))
            held.append(check(f"{title}, consumers", TOOLS / "check_consumers.py", space.event_file))
            drop_version_pointers(space)
            held.append(check(title, TOOLS / "check_events.py", space.event_file, space.target, database))
        return all(held)


def check_clean_then_broken(dbt: str) -> bool:
    with tempfile.TemporaryDirectory() as root:
        space = Workspace(root, dbt).with_shop()
        codes = [space.run("build", "--vars", variables).code for variables in ("{}", "{break_model: true}")]
        held = check(f"shop, {dbt}, clean then broken, consumers", TOOLS / "check_consumers.py", space.event_file)
        return held and codes == [0, 1]


def main() -> int:
    with ThreadPoolExecutor(2) as pool:
        held = list(pool.map(lambda pair: check_run(*pair), itertools.product(MODES, (*VARIABLES, None))))
        held += pool.map(check_clean_then_broken, ("v1", "v2"))
    shared = TOOLS.parent / "cases"
    of_lineage = (shared / f"{name}.json" for name in ("columns", "newer_sql", "other_dialects"))
    for cases in (ROOT / "tests/warehouses/naming.json", *of_lineage):
        held.append(check(cases.name, TOOLS / "check_cases.py", cases, "--", DBT_OL))
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
