"""Times `dbt-ol govern` on generated projects that have been given PII flags, groups and exposures.

usage: python -m scripts.bench.governance [MODELS...] [--only COMMAND] [--v2]    1000 and 10000 by default

With --v2, dbt Core v2 compiles each project anew. That takes a minute for 10,000 models, and not half an hour.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from scripts.bench.projects import SEED, built_project, generate
from scripts.environments import QUIET_DBT, bin_folder

DBT_OL = Path(sys.executable).parent / "dbt-ol"
REPEATS = 3
TEAMS = ("finance", "growth", "ops")
COMMANDS = {
    "check": "check --manifest parsed",
    "check --state": "check --manifest changed --state parsed",
    "check, both compiled": "check --manifest changed --state elsewhere",
    "pii, compiled": "pii --manifest compiled",
    "pii, half compiled": "pii --manifest half",
    "pii, parsed": "pii --manifest parsed",
    "refs": "refs --manifest parsed",
    "unused": "unused --manifest compiled",
    "diff": "diff compiled changed",
    "diff, new columns": "diff compiled widened",
}


def add_governance(manifest: dict[str, Any], models: list[dict[str, Any]], chance: random.Random) -> None:
    """Three flags a source in three spellings, three groups, an exposure for 20 models, and 40% described."""
    for source in manifest["sources"].values():
        columns = [column for name, column in source["columns"].items() if name != "id"]
        for column, key in zip(chance.sample(columns, 3), ("pii", "sensitive", "gdpr"), strict=True):
            column["meta"] = {key: True}
    manifest["groups"] = {f"group.big.{team}": {"name": team, "owner": {"name": team}} for team in TEAMS}
    for model in models:
        model["group"] = chance.choice(TEAMS)
        if chance.random() > 0.4:
            model["description"] = ""
    for index in range(len(models) // 20):
        manifest["exposures"][f"exposure.big.board{index}"] = {
            "name": f"board{index}",
            "package_name": "big",
            "owner": {"name": chance.choice(TEAMS)},
            "depends_on": {"nodes": [model["unique_id"] for model in chance.sample(models, 3)]},
        }


def compiled_by_v2(size: int, folder: Path) -> Path:
    command = [bin_folder("v2") / "dbt", "compile", "--quiet", "--log-level-file", "off"]
    subprocess.run(command, cwd=generate(folder, size), env=os.environ | QUIET_DBT, check=True)
    return folder


def write_manifests(project: Path, folder: Path) -> None:
    chance = random.Random(SEED)
    manifest = json.loads((project / "target/manifest.json").read_bytes())
    models = [node for _, node in sorted(manifest["nodes"].items()) if node["resource_type"] == "model"]
    add_governance(manifest, models, chance)

    def save(name: str) -> None:
        (folder / name).write_text(json.dumps(manifest))

    save("compiled")
    # As production's manifest is to a pull request's: in another schema, so that no SQL is the same.
    (folder / "elsewhere").write_text(re.sub(r'"main(\\?")', r'"prod\1', (folder / "compiled").read_text()))
    edited = {model["unique_id"]: model for model in chance.sample(models, 10)}
    for unique_id, model in edited.items():
        code = {key: model[key].replace("sum(", "max(") for key in ("raw_code", "compiled_code")}
        manifest["nodes"][unique_id] = model | code
    save("changed")
    for unique_id, model in edited.items():
        code = {key: model[key].replace("id, ", "id, id as added, ", 1) for key in ("raw_code", "compiled_code")}
        manifest["nodes"][unique_id] = model | code
    save("widened")
    manifest["nodes"] |= edited
    for name, share in (("half", 0.5), ("parsed", 1)):
        for node in manifest["nodes"].values():
            if chance.random() < share:
                node.pop("compiled_code", None)
        save(name)


def measure(words: str, folder: Path) -> tuple[float, float, int]:
    """Wall seconds, CPU seconds and bytes of output, from the command's start to its exit. No trace is remembered."""
    env = os.environ | {"OPENLINEAGE_DBT_HOME": tempfile.mkdtemp(dir=folder)}
    started, before = time.perf_counter(), os.times()
    done = subprocess.run(
        [DBT_OL, "govern", *words.split(), "--format", "json"], cwd=folder, env=env, capture_output=True
    )
    wall, after = time.perf_counter() - started, os.times()
    if done.returncode not in (0, 1):
        sys.exit(done.stderr.decode())
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return wall, cpu, len(done.stdout)


def main(sizes: list[int], only: str, v2: bool) -> None:
    print(f"Best of {REPEATS}\n{'models':>6}  {'command':<20}{'wall s':>8}{'CPU s':>8}{'JSON MB':>9}")
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            project = compiled_by_v2(size, Path(scratch) / "project") if v2 else built_project(size)
            write_manifests(project, Path(scratch))
            for name, words in (each for each in COMMANDS.items() if each[0].startswith(only)):
                wall, cpu, output = map(min, zip(*(measure(words, Path(scratch)) for _ in range(REPEATS)), strict=True))
                print(f"{size:>6}  {name:<20}{wall:>8.2f}{cpu:>8.2f}{output / 1e6:>9.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("sizes", nargs="*", type=int, default=[1000, 10000])
    parser.add_argument("--only", default="")
    parser.add_argument("--v2", action="store_true")
    main(**vars(parser.parse_args()))
