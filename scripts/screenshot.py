"""Makes the README's picture: `python -m scripts.screenshot`. It shows the shop with a failing test."""

import tempfile

from tests.support.workspace import ROOT, Workspace
from tests.web.support import chromium, serving, settled

PICTURE = ROOT / "docs/images/lineage.png"
RUNS = (("build",), ("source", "freshness"), ("build", "--vars", "{break_test: true}"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        shop = Workspace(folder).with_shop()
        for words in RUNS:
            shop.run(*words)
        assert shop.run("catalog", "runs").code == 0
        with serving(shop.environment()) as url, chromium() as browser:
            page = browser.new_page(viewport={"width": 1600, "height": 680})
            page.goto(f"{url}/lineage?lens=health&node=model.shop.stg_orders")
            page.wait_for_selector("#panel .reasons")
            settled(page).screenshot(path=PICTURE)
    print(f"wrote {PICTURE.relative_to(ROOT)}, {PICTURE.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
