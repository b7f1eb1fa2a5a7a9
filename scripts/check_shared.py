"""Runs the shared checkers on this checkout: the events of real runs in every mode, then the cases.

usage: python -m scripts.check_shared
"""

import itertools
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from scripts.bench.projects import TOOLS, generate
from tests.support.workspace import DBT_OL, Workspace

MODES = (("v1",), ("v1", "--consume-structured-logs"), ("v2",))
VARIABLES = ("{}", "{break_model: true}", "{break_test: true}")
GENERATED_MODELS = 60


def check(title: str, *words: object) -> bool:
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    said = done.stdout + done.stderr if done.returncode else done.stdout.splitlines()[-1]
    print(f"{title}: {said}", flush=True)
    return done.returncode == 0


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
            held.append(check(title, TOOLS / "check_events.py", space.event_file, space.target, database))
        return all(held)


def main() -> int:
    with ThreadPoolExecutor(2) as pool:
        held = list(pool.map(lambda pair: check_run(*pair), itertools.product(MODES, (*VARIABLES, None))))
    for cases in ("naming.json", "columns.json"):
        held.append(check(cases, TOOLS / "check_cases.py", TOOLS.parent / "cases" / cases, "--", DBT_OL))
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
