"""The web page at scale, in Chromium: `python -m scripts.bench.web [MODELS] [RUNS] [--keep FOLDER] [--only PATTERN]`.

Each time runs from the navigation or click to the frame that shows the result, graphs with all of their edges.
A column's lineage page also says what dropping or changing it would do, except with `direction=upstream`.
For a column with many readers those verdicts come after the trace, and have a line of their own.
Each page is loaded three times, on random models, runs and periods. The worst time is mostly the first, uncached one.
"""

import argparse
import os
import random
import re
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page

from scripts.bench.catalog import fill
from scripts.bench.projects import SEED, built_project
from tests.web.support import chromium, serving, settled

PAGES = """
/
/search?q={word}
/resources
/resources?sort=-time&tag=daily&offset={number}
/resources?table=source
/resources/{model}
/resources/{model}?tab=columns
/resources/{model}?tab=sql
/resources/{model}?tab=tests
/resources/{model}?tab=performance&days=90
/resources/source.big.raw.t{small}
/resources/{model}/lineage?column=id
/resources/source.big.raw.t{small}/lineage?column=id
/resources/source.big.raw.t{small}/lineage?column=id&direction=upstream
/lineage?select=1%2B{name}%2B1&node={model}
/lineage/projects
/runs
/runs/{run}
/incidents
/incidents/{incident}
/tests
/tests?offset={number}
/performance
/performance?days={days}&split=job
/performance?days={days}&job=build
/cost
/cost?days={days}&split=job
/cost?days={days}&job=build
"""
WORDS = ("discount", "vendor", "m1", "margin_day")
REPEATS = 3
# Resolves with the time of the frame after the one in which nothing is busy.
SHOWN = """() => new Promise((resolve) => {
  const look = () => document.readyState === "loading" || document.querySelector("#stage:not([aria-busy=false])")
    ? requestAnimationFrame(look) : setTimeout(() => resolve(performance.now()));
  requestAnimationFrame(look);
})"""
JUDGED = "() => document.getElementById('if-dropped') && performance.now()"
REFOCUS = f"""async (pattern) => {{
  const start = performance.now();
  document.querySelector(`[data-pattern="${{pattern}}"]`).click();
  document.getElementById("stage").setAttribute("aria-busy", "true");
  return await ({SHOWN})() - start;
}}"""
# A drag of one step a frame. The mouse is really down, so the page may capture it.
PAN = """() => new Promise((resolve) => {
  const [surface, frames] = [document.querySelector(".surface"), []];
  const step = (now) => {
    const turn = frames.push(now) / 15;
    const at = { clientX: 800 + 250 * Math.cos(turn), clientY: 500 + 150 * Math.sin(turn) };
    surface.dispatchEvent(new PointerEvent("pointermove", { ...at, pointerId: 1, buttons: 1 }));
    if (now - frames[0] < 1500) requestAnimationFrame(step);
    else resolve((frames.length - 1) / (now - frames[0]) * 1000);
  };
  requestAnimationFrame(step);
})"""


def load(page: Page, url: str) -> float:
    response = page.goto(url)
    assert response and response.ok, url
    return page.evaluate("window.shown")


def report(name: str, times: list[float]) -> None:
    print(f"{statistics.median(times):6.0f} ms median {max(times):6.0f} ms worst  {name}", flush=True)


def time_pages(page: Page, base: str, models: int, rng: random.Random, only: str) -> None:
    runs = [each["invocation_id"] for each in page.request.get(f"{base}/api/runs").json()]
    incidents = re.findall(r'href="/incidents/(\d+)', page.request.get(f"{base}/incidents").text())

    def values() -> dict[str, object]:
        name = f"m{rng.randrange(models)}"
        numbers = {"number": rng.randrange(models // 3), "small": rng.randrange(20), "days": rng.choice((30, 90))}
        return {
            "name": name,
            "model": f"model.big.{name}",
            "word": rng.choice(WORDS),
            "run": rng.choice(runs),
            "incident": rng.choice(incidents),
        } | numbers

    for path in (each for each in PAGES.split() if re.search(only, each)):
        times, with_verdicts = [], []
        for _ in range(REPEATS):
            times.append(load(page, base + path.format(**values())))
            if page.locator("#verdicts").count():
                with_verdicts.append(page.wait_for_function(JUDGED).json_value())
        report(path, times)
        if with_verdicts:
            report("  with its verdicts", with_verdicts)


def time_refocus(page: Page, base: str, models: int, rng: random.Random) -> None:
    """On random models, and on a source, which reaches much of the project."""
    for kind, nodes in (
        ("a model", [f"model.big.m{rng.randrange(models)}" for _ in range(8)]),
        ("a source", [f"source.big.raw.t{index}" for index in rng.sample(range(20), REPEATS)]),
    ):
        for pattern in ("+{}", "{}+", "+{}+"):
            times, sizes = [], []
            for node in nodes:
                load(page, f"{base}/lineage?select=m0&node={node}")
                page.get_by_role("button", name="Refocus").click()
                times.append(page.evaluate(REFOCUS, pattern))
                legend = page.locator("#stage .legend li").all_inner_texts()
                sizes.append(sum(int(each.split()[-1].replace(",", "")) for each in legend))
            report(f"refocus {pattern} on {kind}, up to {max(sizes):,} nodes", times)


def time_whole_graph(page: Page, base: str) -> None:
    report("the whole graph", [load(page, f"{base}/lineage?lens={lens}") for lens in ("type", "health", "time")])
    for presses in range(0, 13, 2):
        page.mouse.move(800, 500)
        page.mouse.down()
        rate = page.evaluate(PAN)
        page.mouse.up()
        print(f"{rate:6.0f} frames a second, panning after {presses} steps of zoom", flush=True)
        for _ in range(2):
            page.get_by_role("button", name="Zoom in").click()
        settled(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=int, nargs="?", default=10_000)
    parser.add_argument("runs", type=int, nargs="?", default=50)
    parser.add_argument("--keep", type=Path, help="Keep the catalog here, and use it again if it is there.")
    parser.add_argument("--only", default="", help="Time only the first page, and those that this pattern finds.")
    given, rng = parser.parse_args(), random.Random(SEED)
    with tempfile.TemporaryDirectory() as scratch:
        home = given.keep or Path(scratch, "home")
        os.environ.update(OPENLINEAGE_DBT_HOME=str(home), OPENLINEAGE_DBT_CATALOG="", OPENLINEAGE_DBT_PRICE_PER_TIB="6")
        if not home.exists():
            fill(built_project(given.models) / "target", given.runs)
        with serving(os.environ) as base, chromium() as browser:
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.add_init_script(f"window.shown = ({SHOWN})()")
            report("the first page, as the server starts", [load(page, base)])
            time.sleep(5)  # It prepares the usual answers meanwhile.
            time_pages(page, base, given.models, rng, given.only)
            if not given.only:
                time_refocus(page, base, given.models, rng)
                time_whole_graph(page, base)
    print(f"The machine's load was {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
