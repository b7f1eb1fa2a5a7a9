"""Holds the verdicts of `govern diff` against real builds of edited projects. It takes minutes, so CI leaves it out.

usage: python -m scripts.bench.impact
"""

import os
import subprocess
import sys
import tempfile

from scripts.bench.projects import TOOLS
from scripts.environments import QUIET_DBT, bin_folder
from tests.support.workspace import DBT_OL, ROOT

CASES = (*sorted(TOOLS.parent.glob("cases/impact*.json")), ROOT / "tests/governance/diff/impact_transit.json")


def main() -> int:
    path = os.pathsep.join([str(bin_folder("v1")), os.environ["PATH"]])
    codes = []
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | QUIET_DBT | {"PATH": path, "OPENLINEAGE_DBT_HOME": home}
        for cases in CASES:
            print(cases.name, flush=True)
            codes.append(subprocess.call([sys.executable, TOOLS / "check_impact.py", cases, "--", DBT_OL], env=env))
    return max(codes)


if __name__ == "__main__":
    sys.exit(main())
