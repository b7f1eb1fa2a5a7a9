"""The gate's findings as SARIF 2.1.0, which code hosts show beside the diff."""

import hashlib
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dbtol import __version__
from dbtol.governance.formats.report import Report
from dbtol.governance.gate.rules import RULES
from dbtol.governance.policy import Severity

# Sections 3.11.5 and 3.11.6 of the standard: braces make placeholders, and brackets make links.
_ESCAPES = str.maketrans({"{": "{{", "}": "}}", "[": "\\[", "]": "\\]", "\\": "\\\\"})
_NAME = re.compile(r"""[-{,]\s*["']?name["']?\s*:\s*["']?([^"',}#]*)|^\s*name\s*:\s*["']?([^"'#]*)""")


def to_sarif(report: Report) -> dict[str, Any]:
    """Paths start at the root of the repository, where code hosts look for them."""
    project_dir = report.project_dir
    above = (project_dir, *project_dir.parents) if project_dir else ()
    root = next((folder for folder in above if (folder / ".git").exists()), project_dir)
    prefix = project_dir.relative_to(root) if project_dir and root else Path()
    names_in = cache(lambda file: _names_by_line(project_dir / file) if project_dir else [])

    def result(finding: Mapping[str, Any]) -> dict[str, Any]:
        identity = "\0".join((finding["rule"], finding["node"], finding["message"])).encode()
        place = {
            "artifactLocation": {"uri": quote((prefix / finding["file"]).as_posix())},
            "region": {"startLine": _line(finding, names_in(finding["file"]))},
        }
        return {
            "ruleId": finding["rule"],
            "level": "error" if finding["level"] == Severity.ERROR else "warning",
            "message": {"text": f"{finding['message']} {finding['fix']}".translate(_ESCAPES)},
            "locations": [{"physicalLocation": place}],
            "partialFingerprints": {"dbtOlFinding/v1": hashlib.sha256(identity).hexdigest()},
        }

    rules = [{"id": name, "shortDescription": {"text": rule.summary}} for name, rule in RULES.items()]
    run = {
        "tool": {"driver": {"name": "dbt-ol govern", "version": __version__, "rules": rules}},
        "results": [result(finding) for finding in report.as_document()["findings"]],
        "properties": report.stamp,
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _names_by_line(path: Path) -> list[tuple[int, str]]:
    try:
        lines = path.read_text("utf-8", "replace").split("\n") if path.suffix in (".yml", ".yaml") else []
    except OSError:
        return []
    return [
        (number, (found[1] or found[2] or "").strip())
        for number, line in enumerate(lines, 1)
        for found in _NAME.finditer(line)
    ]


def _line(finding: Mapping[str, Any], names: list[tuple[int, str]]) -> int:
    """dbt records no lines, so follow the `name:` keys: the source, then the table or model, then the column."""
    line = 1
    for wanted in (*finding["node"].split(".")[2:], finding["column"]):
        line = next((number for number, name in names if name == wanted and number >= line), line)
    return line
