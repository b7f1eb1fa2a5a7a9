"""Exporting a site, and reading its files."""

import json
import re
from html.parser import HTMLParser
from urllib.parse import urlsplit


class Parsed(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.links, self.ids, self.text = [], set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self.ids.add(found.get("id"))
        self.links += [found[name] for name in ("href", "src", "action") if name in found]
        assert tag != "form" or found.get("role") == "search" or found.get("id") == "whole-graph"

    def handle_data(self, data):
        self.text += data


def crawl(site):
    """Follows every link from the first page. Gives each page's text."""
    shared = json.loads(re.search("const SHARED = (.*);", (site / "static/site.js").read_text("utf-8"))[1])
    frames = {site / "resources": shared["frame"]}
    pages = {path: Parsed(frames.get(path.parent, "") + path.read_text("utf-8")) for path in site.rglob("*.html")}
    icons = set(re.findall(r'symbol id="([\w-]+)', shared["icons"]))
    waiting = [site / "index.html"]
    reached = set(waiting)
    for path in waiting:
        assert "Exported 20" in pages[path].text and " UTC from " in pages[path].text
        for link in map(urlsplit, pages[path].links):
            if link.scheme in ("http", "https", "mailto"):
                continue
            target = (path.parent / link.path).resolve() if link.path else path
            assert not link.scheme and site in target.parents and target.is_file(), (path, link)
            ids = icons if link.fragment.startswith("icon-") else target in pages and pages[target].ids
            assert not link.fragment or link.fragment in ids, (path, link)
            if target in pages and target not in reached:
                reached.add(target)
                waiting.append(target)
    # Search alone leads to macros, and to kinds without a table.
    assert all(path.parent.name == "resources" for path in pages.keys() - reached)
    return {path.relative_to(site).as_posix(): page.text for path, page in pages.items()}


def contents(site):
    return {path.relative_to(site): path.read_bytes() for path in site.rglob("*") if path.is_file()}


def export(workspace, site, *words):
    done = workspace.run("catalog", "export", str(site), *words)
    assert done.code == 0, done
    return site
