"""A selector that may have been pasted with dbt's flags. The graph's lineage.js reads them in the same way."""

import re

from attrs import frozen

_FLAGS = {"--select": "select", "-s": "select", "--models": "select", "-m": "select", "--exclude": "exclude"}
_FLAG = re.compile(r"(--?[a-z][a-z-]*)(?:=(.*))?")


@frozen
class PastedSelection:
    select: str
    exclude: str
    # The flags that are neither.
    ignored: tuple[str, ...]


def read_pasted(text: str) -> PastedSelection:
    parts: dict[str | None, list[str]] = {"select": [], "exclude": [], None: []}
    part = None if re.match(r"\s*dbt(-ol)?\s", text) else "select"
    ignored = []
    for word in text.split():
        value = word
        if flag := _FLAG.fullmatch(word):
            part, value = _FLAGS.get(flag[1]), flag[2] or ""
            ignored += [] if part else [flag[1]]
        parts[part] += filter(None, [value.strip("\"'")])
    return PastedSelection(" ".join(parts["select"]), " ".join(parts["exclude"]), tuple(ignored))
