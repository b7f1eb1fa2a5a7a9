"""A report as a pull request's comment."""

import re
from collections.abc import Collection
from typing import Any

from attrs import evolve

from dbtol.governance.formats.mermaid import impact_graph
from dbtol.governance.formats.report import Report, Section, shown
from dbtol.model import Kind
from dbtol.model.project import CONSUMER_KINDS, SEMANTIC_KINDS, TEST_KINDS

# GitHub refuses a comment of more than 65,536 characters.
_ROOM = 60_000
_PLAIN_WORD = re.compile(r"\(?[^\W_]+(?:['-][^\W_]+)*\)?[,.:;]?|->")
_PROSE_WORD = re.compile(r"(?:[^\W_]+(?:(?:['-]|_+|,(?=\d))[^\W_]+)*)?[,.:;]?")
_NAME_IN_TEXT = re.compile(r"(?<!\S)(`[^`|]+`)(?=[,.]?(?:\s|$))")
_PROSE_COLUMNS = frozenset({"difference", "note", "reason", "warning"})
_SQL_COLUMNS = frozenset({"before", "after"})
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def to_markdown(report: Report) -> str:
    return _comment(report, [each for each in report.sections if each.rows])


def diff_to_markdown(report: Report) -> str:
    """What a reviewer needs first, a graph, and then the rest."""
    sections = {each.key: each for each in report.sections}
    impact = sections.pop("impact")

    def rows(verdict: str, kinds: Collection[Kind]) -> list[Any]:
        return [row for row in impact.rows if row["verdict"] == verdict and Kind.of(row["unique_id"]) in kinds]

    failing = rows("breaks", set(Kind) - TEST_KINDS) + rows("breaks", TEST_KINDS)
    # The tests that change would bury the models.
    changing = rows("changes", set(Kind) - TEST_KINDS - CONSUMER_KINDS)
    first = [
        Section("failing", "Will fail", ("unique_id", "owner", "reason", "path"), failing),
        sections.pop("deploy_plan"),
        sections.pop("breaks"),
        sections.pop("new_pii"),
        Section("changing", "Changed columns", ("unique_id", "columns", "reason", "path"), changing),
        sections.pop("exposures"),
        Section("metrics", "Semantic layer", ("unique_id", "columns", "reason"), rows("changes", SEMANTIC_KINDS)),
    ]
    shown_sections = [each for each in (*first, *sections.values()) if each.rows]
    return _comment(report, shown_sections, impact_graph(impact.rows), graph_at=sum(bool(each.rows) for each in first))


def review_to_markdown(report: Report) -> str:
    """What happened to the data, the failures, the deploy plan and the gate's findings, and then what was left out."""
    sections = {each.key: each for each in report.sections}
    if data := sections.get("data"):
        sections["data"] = evolve(data, rows=[row for row in data.rows if not row["same"] or row["note"]])
    foreseen = [row for row in sections["impact"].rows if row["verdict"] == "breaks" and row.get("result") != "error"]
    sections["failing"] = Section("failing", "Will fail", ("unique_id", "owner", "reason"), foreseen)
    order = ("data", "failures", "failing", "deploy_plan", "findings", "breaks", "new_pii", "exposures", "left_out")
    shown_sections = [sections[key] for key in order if key in sections and sections[key].rows]
    # It names tables and columns, which are the user's text.
    return _comment(evolve(report, summary=_prose(report.summary)), shown_sections)


def _prose(text: str) -> str:
    """As `_text`, but a name in backticks stays one code span, and a name with underscores needs none."""

    def word(found: re.Match[str]) -> str:
        return found[0] if _PROSE_WORD.fullmatch(found[0]) else _code(found[0])

    parts = _NAME_IN_TEXT.split(_CONTROL.sub(" ", text))
    return "".join(part if at % 2 else re.sub(r"\S+", word, part) for at, part in enumerate(parts))


def _comment(report: Report, sections: list[Section], graph: str = "", graph_at: int = 0) -> str:
    parts = []
    room = _ROOM - len(graph)
    for place, section in enumerate(sections):
        # The first sections matter most, but each later one keeps room for a few rows.
        parts.append(_table(section, room - 2_000 * (len(sections) - place - 1)))
        room -= len(parts[-1])
    parts[graph_at:graph_at] = [graph] if graph else []
    return "\n\n".join([f"## {report.title}", report.summary, *parts, f"<sub>{_text(report.stamp_line)}</sub>"])


def _table(section: Section, room: int) -> str:
    header = [name.replace("_", " ").capitalize().replace("Unique id", "Node") for name in section.columns]
    lines = [f"### {section.title}", "", _row(header), _row(["---"] * len(header))]
    for done, row in enumerate(section.rows):
        line = _row([_cell(name, shown(row, name)) for name in section.columns])
        if (room := room - len(line) - 1) < 0:
            lines += ["", f"And {len(section.rows) - done} more. The other formats list them all."]
            break
        lines.append(line)
    return "\n".join(lines)


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(column: str, text: str) -> str:
    """An SQL expression is one code span, not one for each word."""
    if column in _PROSE_COLUMNS:
        return _prose(text)
    words = _CONTROL.sub(" ", text).split()
    return _code(" ".join(words)) if column in _SQL_COLUMNS and len(words) > 1 else _text(text)


def _text(text: str) -> str:
    """A backslash stops markup, but not mentions or bare links. A code span stops them all."""
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else _code(word) for word in _CONTROL.sub(" ", text).split())


def _code(word: str) -> str:
    core = word.rstrip(",.:;") or word
    fence = "`" * (1 + max(map(len, re.findall("`+", core)), default=0))
    space = " " if "`" in core else ""
    return f"{fence}{space}{core}{space}{fence}{word[len(core) :]}".replace("|", "\\|")
