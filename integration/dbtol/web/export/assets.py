"""The styles and scripts of an export."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from dbtol.catalog.store.documents import encode
from dbtol.web.templating import STATIC_FOLDER

_OWN_FOLDER = Path(__file__).parent / "static"
# Only a server has a use for these.
_LEFT_OUT = {"live.js", "swap.js"}
_STYLES = ("theme", "frame", "parts", "pages", "graph")
_IMPORT = re.compile(r'^import (?:(\{[^}]*\}) from )?"([^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.MULTILINE)


def assets(shared: Mapping[str, str]) -> Iterator[tuple[str, bytes]]:
    """`shared` is the markup that static/shared.js adds to pages."""
    yield "static/logo.svg", (STATIC_FOLDER / "logo.svg").read_bytes()
    styles = [*(STATIC_FOLDER / "css" / f"{name}.css" for name in _STYLES), _OWN_FOLDER / "export.css"]
    yield "static/site.css", b"\n".join(path.read_bytes() for path in styles)
    yield "static/site.js", _joined("site.js", f"const SHARED = {encode(shared).decode()};\n").encode()


def data_script(name: str, value: object) -> tuple[str, bytes]:
    """A page on a disk may not fetch a file, but it may run one. static/data.js loads these."""
    return f"data/{name}.js", b"document.currentScript.data = JSON.parse(%s);\n" % encode(encode(value).decode())


def _joined(entry: str, first: str) -> str:
    """A browser runs no module from a disk, so each becomes a function of one plain script, after its imports."""
    functions: dict[str, str] = {}

    def add(name: str) -> None:
        if name in functions or name in _LEFT_OUT:
            return

        def imported(found: re.Match[str]) -> str:
            other = posixpath.normpath(posixpath.join(posixpath.dirname(name), found[2]))
            add(other)
            return f'const {found[1]} = modules["{other}"];' if found[1] else ""

        path = _OWN_FOLDER / name if (_OWN_FOLDER / name).exists() else STATIC_FOLDER / "js" / name
        source = _IMPORT.sub(imported, path.read_text("utf-8"))
        exported = ", ".join(each for _, each in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", source)
        functions[name] = f'modules["{name}"] = (() => {{\n{body}\nreturn {{ {exported} }};\n}})();\n'

    add(entry)
    return "\n".join(['"use strict";\nconst modules = {};\n', first, *functions.values()])
