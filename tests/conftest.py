import compileall
import hashlib
import os
import pickle
from contextlib import ExitStack
from functools import cache
from urllib.parse import urlsplit

import pytest
from filelock import FileLock

from tests.support.backend import Backend
from tests.support.engines import running_engine
from tests.support.programs import running_postgres
from tests.support.workspace import ROOT, Workspace
from tests.web.support import chromium, serving


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        # Under PYTHONDONTWRITEBYTECODE, each start of dbt-ol would compile the package anew.
        compileall.compile_dir(ROOT / "integration", quiet=1)
        os.environ["PYTHONPATH"] = str(ROOT / "tests/support/startup")


@pytest.fixture
def workspace(tmp_path):
    """An empty project folder."""
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def shop_after(tmp_path_factory):
    """`shop_after("build", dbt="v2")`: the shop after dbt-ol ran that, and what it printed and sent.

    dbt runs once for each set of arguments, whichever test or worker asks. Call `copy_to` before changing anything.
    """
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base

    def after(*words, dbt="v1", **variables):
        root = shared / f"shop-{hashlib.sha256(repr((words, dbt, variables)).encode()).hexdigest()[:12]}"
        with FileLock(f"{root}.lock"):
            shop, saved = Workspace(root, dbt), root / "done.pickle"
            if not saved.exists():
                saved.write_bytes(pickle.dumps(shop.with_shop().run(*words, **variables)))
            return shop, pickle.loads(saved.read_bytes())

    return after


@pytest.fixture
def backend():
    with Backend() as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def engines():
    """`engines("trino")` starts it on first use."""
    with ExitStack() as running:
        yield cache(lambda adapter: running.enter_context(running_engine(adapter)))


@pytest.fixture(scope="module")
def browser():
    """Playwright allows one at a time in a thread."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser_page(browser, serve):
    """A tab that fails its test on a console error, or on a request that leaves loopback.

    It asks for `serve` so that it closes before the servers do, since an open page keeps asking for news.
    """
    context = browser.new_context(
        viewport={"width": 1440, "height": 900}, permissions=["clipboard-read", "clipboard-write"]
    )
    page = context.new_page()
    page.set_default_timeout(20_000)
    page.faults = faults = []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("request", lambda sent: urlsplit(sent.url).hostname == "127.0.0.1" or faults.append(sent.url))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def serve():
    """`serve(workspace, *words, **variables)` gives the URL of a server that ends with the test."""
    with ExitStack() as servers:
        yield lambda workspace, *words, **more: servers.enter_context(serving(workspace.environment(**more), *words))
