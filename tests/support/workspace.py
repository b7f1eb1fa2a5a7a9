"""A dbt project in a scratch folder, and dbt-ol run in it as a user would."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from scripts.environments import QUIET_DBT, bin_folder

ROOT = Path(__file__).resolve().parents[2]
DBT_OL = str(Path(sys.executable).parent / "dbt-ol")


@dataclass
class Done:
    code: int
    stdout: str
    stderr: str
    # What this command added to the workspace's event file.
    events: list = field(repr=False)

    @property
    def json(self):
        return json.loads(self.stdout)


class Workspace:
    """`root/project` is the working directory, `root/home` is OPENLINEAGE_DBT_HOME, and events go to a file."""

    def __init__(self, root, dbt="v1"):
        self.root = Path(root)
        self.project = self.root / "project"
        self.home = self.root / "home"
        self.target = self.project / "target"
        self.event_file = self.root / "events.jsonl"
        self.temp = self.root / "temp"
        self.dbt = dbt
        # Extra variables for every command. None unsets one.
        self.variables = {}
        self.project.mkdir(parents=True, exist_ok=True)
        self.temp.mkdir(exist_ok=True)

    def with_shop(self):
        leftovers = shutil.ignore_patterns("target", "logs", "*.duckdb*", ".user.yml")
        shutil.copytree(ROOT / "examples/shop", self.project, dirs_exist_ok=True, ignore=leftovers)
        return self

    def write(self, files):
        """Values that are not text are written as JSON, which is YAML."""
        for name, content in files.items():
            path = self.project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return self

    def with_project(self, files, target=None, **settings):
        """A project named `tiny`, on DuckDB unless `target` says otherwise."""
        target = target or {"type": "duckdb", "path": "tiny.duckdb", "database": "tiny"}
        project = {"name": "tiny", "version": "1.0.0", "config-version": 2, "profile": "tiny", **settings}
        profiles = {"tiny": {"target": "dev", "outputs": {"dev": target}}}
        return self.write({"dbt_project.yml": project, "profiles.yml": profiles, **files})

    def copy_to(self, root):
        shutil.copytree(self.root, root, dirs_exist_ok=True)
        return Workspace(root, self.dbt)

    def environment(self, **variables):
        ours = ("OPENLINEAGE", "DBT_", "AIRFLOW", "PG", "AWS_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        env |= QUIET_DBT | {
            "PATH": os.pathsep.join([str(bin_folder(self.dbt)), os.defpath] if self.dbt else [os.defpath]),
            "HOME": str(self.root),
            "OPENLINEAGE_DBT_HOME": str(self.home),
            "OPENLINEAGE_DBT_TEMP_DIR": str(self.temp),
            "OPENLINEAGE__TRANSPORT": json.dumps(
                {"type": "file", "append": True, "log_file_path": str(self.event_file)}
            ),
        }
        return {name: str(value) for name, value in (env | self.variables | variables).items() if value is not None}

    def run(self, *words, program=DBT_OL, cwd=None, stdin="", **variables):
        before = len(self.events())
        done = subprocess.run(
            [program, *map(str, words)],
            cwd=cwd or self.project,
            env=self.environment(**variables),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
        )
        return Done(done.returncode, done.stdout, done.stderr, self.events()[before:])

    def plain_dbt(self, *words, **variables):
        return self.run(*words, program=bin_folder(self.dbt) / "dbt", **variables)

    def start(self, *words, **variables):
        """In a process group of its own, with stdout and stderr piped."""
        return subprocess.Popen(
            [DBT_OL, *map(str, words)],
            cwd=self.project,
            env=self.environment(**variables),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
        )

    def all_we_wrote(self):
        """The text of every file of dbt-ol's own."""
        files = [path for path in (*self.home.rglob("*"), self.target / "dbt-ol.json") if path.is_file()]
        contents = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files)
        return b"".join(contents).decode(errors="replace")

    def events(self):
        lines = self.event_file.read_bytes().split(b"\n")[:-1] if self.event_file.exists() else []
        return [json.loads(line) for line in lines]


def wrap_dbt(space, script):
    """Puts a shell script before the real dbt, which it knows as $REAL."""
    space.write({"bin/dbt": f"#!/bin/sh\nREAL={bin_folder(space.dbt)}/dbt\n{script}\n"})
    (space.project / "bin/dbt").chmod(0o755)
    space.variables["PATH"] = f"{space.project}/bin:/usr/bin:/bin"
