"""Generated projects for benchmarks, built once and kept in the cache folder."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from scripts.bench.realistic_project import write_realistic_project
from scripts.environments import CACHE, QUIET_DBT, bin_folder

TOOLS = Path(os.environ.get("DBT_OL_TOOLS") or Path(__file__).resolve().parents[3] / "shared" / "tools")
SEED = int(os.environ.get("DBT_OL_BENCH_SEED", "53"))
# dbt Core v1 takes half an hour to build 10,000 models.
_MOST_BUILT = 1000
_MODEL_NAME = re.compile(r"(?<![a-z0-9])m(\d+)(?![a-z0-9])")


def generate(folder: Path, models: int, *, realistic: bool = False) -> Path:
    if realistic:
        return write_realistic_project(folder, models, SEED)
    subprocess.run([sys.executable, TOOLS / "make_project.py", folder, str(models), str(SEED)], check=True)
    return folder


def built_project(models: int, *, realistic: bool = False) -> Path:
    """A project as plain `dbt build` (v1) leaves it. Copy it before changing it.

    A larger one than 1,000 models has only its artifacts, which are renamed copies of those of 1,000.
    """
    folder = CACHE / "projects" / f"{models}{'-realistic' if realistic else ''}-seed{SEED}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            if models > _MOST_BUILT:
                _multiply(built_project(_MOST_BUILT, realistic=realistic), models // _MOST_BUILT, folder)
            else:
                command = [bin_folder("v1") / "dbt", "build", "--quiet", "--log-level-file", "none"]
                project = generate(folder, models, realistic=realistic)
                subprocess.run(command, cwd=project, env=os.environ | QUIET_DBT, check=True)
            (folder / ".ready").touch()
    return folder


def _multiply(project: Path, copies: int, folder: Path) -> None:
    def renamed(value: object, copy: int) -> object:
        # The comment keeps two copies of a staging model from sharing one trace.
        text = json.dumps(value).replace('"compiled_code": "', f'"compiled_code": "/* {copy} */ ')
        return json.loads(_MODEL_NAME.sub(lambda found: f"m{int(found[1]) + copy * _MOST_BUILT}", text))

    manifest = json.loads((project / "target/manifest.json").read_bytes())
    for section in ("nodes", "parent_map", "child_map"):
        parts = [renamed(manifest[section], copy) for copy in range(copies)]
        manifest[section] = {unique_id: entry for part in parts for unique_id, entry in part.items()}
    results = json.loads((project / "target/run_results.json").read_bytes())
    by_id = {each["unique_id"]: each for copy in range(copies) for each in renamed(results["results"], copy)}
    results["results"] = list(by_id.values())
    (folder / "target").mkdir(parents=True)
    (folder / "target/manifest.json").write_text(json.dumps(manifest))
    (folder / "target/run_results.json").write_text(json.dumps(results))
    for name in ("dbt_project.yml", "profiles.yml"):
        shutil.copy(project / name, folder)
