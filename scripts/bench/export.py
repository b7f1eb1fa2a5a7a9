"""The static site and the MCP tools at scale: `python -m scripts.bench.export [MODELS] [--keep FOLDER]`.

The catalog holds three runs of the whole project. Each page and call is tried five times, on random resources.
Up to 1,000 models, the export is set beside `dbt docs generate --static --no-compile`, once dbt has parsed the project.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil

from scripts.bench.catalog import DBT_OL, fill
from scripts.bench.projects import SEED, built_project
from scripts.bench.web import SHOWN
from scripts.environments import QUIET_DBT, bin_folder
from tests.mcp.support import assistant
from tests.web.support import chromium

REPEATS = 5
SOURCES = 20
PAGES = """
index.html
resources.html
tests.html
runs.html
resources/model.big.{model}.html
resources/source.big.raw.t{source}.html
lineage.html
search.html?q=discount
"""
CALLS = (
    ("search", {"text": "discount"}),
    ("describe", {"name": "{model}", "sql": "compiled"}),
    ("describe", {"name": "raw.t{source}"}),
    ("describe", {"name": "{model}_typo", "fails": True}),
    ("lineage", {"name": "raw.t{source}", "depth": 99}),
    ("trace", {"column": "{model}.id"}),
    ("trace", {"column": "raw.t{source}.id", "direction": "downstream"}),
    ("impact", {"name": "{model}"}),
    ("impact", {"name": "{model}.id"}),
    ("health", {}),
    ("health", {"name": "{model}"}),
    ("runs", {}),
    ("runs", {"run": "latest"}),
)


def names(models: int, rng: random.Random) -> dict[str, object]:
    return {"model": f"m{rng.randrange(models)}", "source": rng.randrange(SOURCES)}


def measure(name: str, work: Callable[[], tuple[float, float]], repeats: int = REPEATS) -> None:
    """`work` gives its wall time and its CPU time, in seconds. On a busy machine, only the second means much."""
    times = zip(*(work() for _ in range(repeats)), strict=True)
    figures = (f"{statistics.median(each) * 1000:6.0f} ms, at worst {max(each) * 1000:6.0f}" for each in times)
    print("{}; CPU {}  {}".format(*figures, name), flush=True)


def server_cpu() -> float:
    return sum(sum(each.cpu_times()[:2]) for each in psutil.Process().children())


def timed_run(command: list[str | Path], cwd: Path) -> tuple[float, float]:
    before, start = os.times(), time.perf_counter()
    subprocess.run(command, cwd=cwd, env=os.environ | QUIET_DBT, check=True, capture_output=True)
    return time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])


def time_export(project: Path, site: Path, scratch: Path) -> None:
    """The two programs take turns, and each has its best of three."""
    ours = partial(timed_run, [DBT_OL, "catalog", "export", site], scratch)
    if (project / "models").exists():
        copy = shutil.copytree(project, scratch / "project")
        dbts = partial(timed_run, [bin_folder("v1") / "dbt", "docs", "generate", "--static", "--no-compile"], copy)
        dbts()
        turns = [(ours(), dbts()) for _ in range(3)]
        times = [tuple(map(min, zip(*each, strict=True))) for each in zip(*turns, strict=True)]
        outputs = [site.rglob("*.*"), [copy / "target/static_index.html"]]
    else:  # A larger project has only its artifacts.
        times, outputs = [ours()], [site.rglob("*.*")]
    for name, (wall, cpu), files in zip(("catalog export", "dbt docs generate"), times, outputs, strict=False):
        sizes = [path.stat().st_size for path in files]
        print(f"{wall:7.2f} s {cpu:7.2f} s CPU {sum(sizes) / 1e6:6.1f} MB in {len(sizes):,} files  {name}", flush=True)


def time_pages(site: Path, models: int, rng: random.Random) -> None:
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.add_init_script(f"window.shown = ({SHOWN})()")
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")

        def load(path: str) -> tuple[float, float]:
            page.goto(f"{site.as_uri()}/{path.format(**names(models, rng))}")
            if is_search := path.startswith("search"):
                page.wait_for_selector("#hits .hit")
            shown = page.evaluate("performance.now()" if is_search else "window.shown")
            # The CPU time of the page's main thread, which starts from zero with each page.
            metrics = session.send("Performance.getMetrics")["metrics"]
            return shown / 1000, next(each["value"] for each in metrics if each["name"] == "ThreadTime")

        load("runs.html")  # The browser is still starting.
        for path in PAGES.split():
            measure(path, partial(load, path))


def time_tools(project: Path, models: int, rng: random.Random) -> None:
    with assistant(os.environ, project) as client:

        def call(tool: str, arguments: dict[str, object]) -> tuple[float, float]:
            values = names(models, rng)
            given = {key: each.format(**values) if isinstance(each, str) else each for key, each in arguments.items()}
            cpu, start = server_cpu(), time.perf_counter()
            client.ask(tool, **given)
            return time.perf_counter() - start, server_cpu() - cpu

        measure("the first call, as the server starts", partial(call, "runs", {}), repeats=1)
        for tool, arguments in CALLS:
            measure(f"{tool} {arguments}", partial(call, tool, arguments))
        # The server keeps the latest of these answers, so a first call and a repeated one are timed apart.
        keys = (f"raw.t{each}.id" for each in range(SOURCES))
        measure("impact of each source's key", lambda: call("impact", {"name": next(keys)}), repeats=SOURCES)
        measure("the last of them again", partial(call, "impact", {"name": f"raw.t{SOURCES - 1}.id"}))
        measure("diff", partial(call, "diff", {}), repeats=1)
        measure("diff again", partial(call, "diff", {}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=int, nargs="?", default=10_000)
    parser.add_argument("--keep", type=Path, help="Keep the catalog and the site here, and use the catalog again.")
    parser.add_argument("--only", choices=("export", "pages", "tools"), help="`pages` needs a kept site.")
    given, rng = parser.parse_args(), random.Random(SEED)
    project = built_project(given.models)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).resolve()
        os.environ.update(OPENLINEAGE_DBT_HOME=str(folder / "home"), OPENLINEAGE_DBT_CATALOG="")
        if not (folder / "home").exists():
            fill(project / "target", 3)
        if given.only in (None, "export"):
            time_export(project, folder / "site", Path(scratch))
        if given.only in (None, "pages"):
            time_pages(folder / "site", given.models, rng)
        if given.only in (None, "tools"):
            time_tools(project, given.models, rng)
    print(f"The machine's load was {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
