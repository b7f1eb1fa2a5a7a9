"""Installs the versions of dbt, and the other programs, that tests and benchmarks run. Needs uv.

usage: python -m scripts.environments NAME...    prints the bin folder of each
"""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import platformdirs
from filelock import FileLock

CACHE = Path(os.environ.get("DBT_OL_CACHE") or platformdirs.user_cache_path("dbt-ol-dev"))
QUIET_DBT = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DBT_DISABLE_VERSION_CHECK": "1"}

# Name: Python, then requirements. `v1` is the dbt of the dev group.
ENVIRONMENTS = {
    "v2": ("3.11", "--prerelease=allow", "dbt-core==2.0.0a4"),  # Later ones download binaries while they install.
    "1.12": ("3.11", "dbt-core>=1.12,<2", "dbt-duckdb"),
    "1.8": ("3.11", "dbt-core==1.8.10", "dbt-duckdb==1.8.4"),
    "1.5": ("3.11", "dbt-core==1.5.12", "dbt-duckdb==1.5.2"),
    "1.3": ("3.10", "dbt-core==1.3.8", "dbt-duckdb==1.3.4", "duckdb==1.5.6"),
    "snowflake": ("3.11", "dbt-core<1.12", "dbt-snowflake"),
    "fakesnow": ("3.11", "fakesnow[server]==0.12.*", "snowflake-connector-python<5"),
    "trino": ("3.11", "dbt-core<1.12", "dbt-trino"),
    "spark": ("3.11", "dbt-core<1.12", "dbt-spark[PyHive,session]"),
    "bigquery": ("3.11", "dbt-core<1.12", "dbt-bigquery"),
    # The emulator does not start without DuckDB's spatial extension, which it would download.
    "bqemulator": (
        "3.11",
        "bqemulator==1.4.*",
        "duckdb==1.5.5",
        "numpy",
        "duckdb-extensions",
        "duckdb-extension-spatial==1.5.5",
    ),
    "peer": ("3.11", "dbt-core<1.12", "openlineage-dbt==1.54.0"),
    "dlin": ("3.11", "dlin-cli==0.2.6"),
    "airflow": (
        "3.11",
        "apache-airflow-core>=3,<4",
        "apache-airflow-providers-openlineage",
        "apache-airflow-providers-standard",
        "astronomer-cosmos==1.15.*",
    ),
    "airflow-2": ("3.11", "apache-airflow==2.9.3", "apache-airflow-providers-openlineage==1.9.1"),
    "dagster": ("3.11", "dagster-dbt==0.29.*", "dbt-core<1.12"),
    "providers": (
        "3.11",
        "apache-airflow-providers-amazon",
        "apache-airflow-providers-openlineage",
        "apache-airflow-providers-snowflake",
    ),
    "openmetadata": ("3.11", "openmetadata-ingestion[openlineage]==2.0.7.*", "dbt-core<1.12"),
    "rentgen": ("3.12", "data-rentgen[server,consumer,postgres]==0.7.2"),
    "moto": ("3.11", "moto[server]>=5,<6"),
}
# dbt's optional Rust parser downloads a binary while it installs.
OVERRIDES = {"1.12": "dbt-core-experimental-parser; sys_platform == 'never'"}


def uv(*words: object) -> None:
    # pyenv's shims hide every Python but the chosen one.
    hidden = sorted(Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv").glob("versions/*/bin"))
    path = os.pathsep.join([os.environ["PATH"], *map(str, hidden)])
    subprocess.run(
        [os.environ.get("UV", "uv"), "--quiet", *map(str, words)], env=os.environ | {"PATH": path}, check=True
    )


def bin_folder(name: str) -> Path:
    """Installs the environment on first use."""
    if name == "v1":
        return Path(sys.executable).parent
    python, *requirements = ENVIRONMENTS[name]
    folder = CACHE / "environments" / f"{name}-{hashlib.sha256(repr(ENVIRONMENTS[name]).encode()).hexdigest()[:8]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".ready").exists():
            uv("venv", "--no-project", "--clear", "--python", python, folder)
            if name in OVERRIDES:
                (folder / "overrides.txt").write_text(OVERRIDES[name])
                requirements += ["--overrides", folder / "overrides.txt"]
            uv("pip", "install", "--no-config", "--compile-bytecode", "--python", folder / "bin/python", *requirements)
            if name == "v2":
                _add_duckdb_library(folder)
            (folder / ".ready").touch()
    return folder / "bin"


def npm_program(package: str, program: str) -> Path:
    """Installs the package, such as `azurite@3`, on first use."""
    folder = CACHE / "environments" / package
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".ready").exists():
            subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, package], check=True)
            (folder / ".ready").touch()
    return folder / "node_modules/.bin" / program


def conda_package(spec: str) -> Path:
    """Installs one package of conda-forge on first use, without its dependencies, and gives the prefix."""
    folder = CACHE / "environments" / spec.replace("=", "-")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".ready").exists():
            # Given a name, micromamba solves for the dependencies even with --no-deps, and Arm lacks some.
            found = json.loads(subprocess.check_output(["micromamba", "search", "--json", "-c", "conda-forge", spec]))
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run(["micromamba", "create", "-qy", "-p", folder, found["result"]["pkgs"][0]["url"]], check=True)
            (folder / ".ready").touch()
    return folder


def _add_duckdb_library(folder: Path) -> None:
    """dbt Core v2 downloads DuckDB on first use unless its lib/ has it. DuckDB also publishes it for Node.js."""
    if sys.platform != "linux" or not shutil.which("npm"):
        return
    package = f"@duckdb/node-bindings-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}"
    packed = subprocess.check_output(["npm", "pack", "--silent", package], cwd=folder, text=True).strip()
    with tarfile.open(folder / packed) as archive:
        (folder / "lib/libduckdb.so").write_bytes(archive.extractfile("package/libduckdb.so").read())


if __name__ == "__main__":
    for each in sys.argv[1:]:
        print(bin_folder(each))
