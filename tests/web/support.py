"""A running server, and a browser to look at it."""

import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.programs import need, wait_until
from tests.support.workspace import DBT_OL

_FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@contextmanager
def serving(environment, *words):
    """`dbt-ol catalog serve` on a free port. Gives its URL."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        server = subprocess.Popen([DBT_OL, "catalog", "serve", "--port", "0", *words], env=environment, stderr=log)

        def address():
            said = Path(log.name).read_text()
            assert server.poll() is None, said
            return re.search(r"http://\S+(?=\n)", said)

        try:
            yield wait_until(address)[0]
        finally:
            server.terminate()
            server.wait()
        assert "Traceback" not in (said := Path(log.name).read_text()), said


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=[*_FLAGS.split(), "--disable-sync"])
        yield browser
        browser.close()


def settled(page):
    """Waits until the page's graph, if it has one, is drawn."""
    page.wait_for_function("() => document.querySelector('#stage:not([aria-busy=false])') === null")
    return page
