"""Generated projects for benchmarks, built once and kept in the cache folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from scripts.environments import CACHE, QUIET_DBT, bin_folder

TOOLS = Path(os.environ.get("DBT_OL_TOOLS") or Path(__file__).resolve().parents[3] / "shared" / "tools")
SEED = int(os.environ.get("DBT_OL_BENCH_SEED", "23"))


def generate(folder: Path, models: int) -> Path:
    subprocess.run([sys.executable, TOOLS / "make_project.py", folder, str(models), str(SEED)], check=True)
    return folder


def built_project(models: int) -> Path:
    """A project as plain `dbt build` (v1) leaves it. Copy it before changing it. 10,000 models take half an hour."""
    folder = CACHE / "projects" / f"{models}-seed{SEED}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            command = [bin_folder("v1") / "dbt", "build", "--quiet", "--log-level-file", "none"]
            subprocess.run(command, cwd=generate(folder, models), env=os.environ | QUIET_DBT, check=True)
            (folder / ".ready").touch()
    return folder
