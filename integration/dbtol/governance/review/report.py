"""A review's report, which leads with what happened to the data."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from typing import Any

import msgspec
from attrs import evolve, frozen

from dbtol.dbt.project.git_commit import current_commit
from dbtol.dbt.project.project_file import ProjectFile
from dbtol.governance.formats.report import Report, Section
from dbtol.governance.review.building import Build
from dbtol.governance.review.comparing import Compared, DataChange
from dbtol.governance.review.incremental_runs import IncrementalRuns
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.model import Kind, Project
from dbtol.model.graph_walks import reachable
from dbtol.model.project import BUILT_KINDS, TEST_KINDS
from dbtol.wording import counted, listed

TITLE = "Data review"
Row = dict[str, Any]
_TABLES_IN_SUMMARY = 3
_NEWER_DATA = "probably comes from newer source data"


@frozen
class Findings:
    project: Project
    diff: Report
    gate: Report
    build: Build
    incremental_runs: IncrementalRuns
    compared: Compared
    # By unique id, the hooks that were not run.
    hooks: Mapping[str, Sequence[str]]
    compile_error: str | None


def refusal_report(error: str, project: ProjectFile) -> Report:
    stamp = {"date": datetime.now(timezone.utc).replace(microsecond=0), "project": project.name}
    failures = _failures_section([{"unique_id": project.name, "message": error}])
    sections = (failures, Section("impact", "Impact", (), []))
    summary = "dbt refuses the change, so no data was compared."
    return Report(TITLE, summary, False, sections, stamp | {"commit": current_commit(project.directory)})


def review_report(found: Findings) -> Report:
    impact = _impact(found)
    data = [_data_row(row, found) for row in impact if "data" in row]
    # The differences that the change explains come first.
    data.sort(key=lambda row: (row["same"], not row["expected"]))
    failures, left_out = list(_failures(found)), list(_left_out(found))
    sections = (
        Section("data", "Data", ("unique_id", "rows_before", "rows_after", "difference", "note"), data),
        _failures_section(failures),
        Section("left_out", "Left out", ("unique_id", "step", "reason"), left_out),
        *(
            evolve(each, rows=impact, columns=("result", *each.columns)) if each.key == "impact" else each
            for each in found.diff.sections
        ),
        *found.gate.sections,
    )
    summary = [*_about_data(data, found), *_about_the_rest(found, failures, left_out)]
    is_clean = found.diff.is_clean and found.gate.is_clean and not failures
    return evolve(found.diff, title=TITLE, summary=" ".join(summary), is_clean=is_clean, sections=sections)


def _failures_section(rows: list[Row]) -> Section:
    return Section("failures", "Failures", ("unique_id", "message"), rows)


def _impact(found: Findings) -> list[Row]:
    results = found.build.results | dict.fromkeys(found.incremental_runs.failed, "error")
    rows = {row["unique_id"]: dict(row) for row in found.diff.rows("impact")}
    for unique_id, result in results.items():
        if unique_id not in rows and Kind.of(unique_id) in BUILT_KINDS:
            reason = "The change needs it, and production may not have it yet."
            rows[unique_id] = {"unique_id": unique_id, "verdict": "changes", "columns": [], "reason": reason}
            rows[unique_id] |= {"path": [unique_id], "owner": []}
        if unique_id in rows:
            rows[unique_id]["result"] = result
        if table := found.compared.tables.get(unique_id):
            rows[unique_id]["data"] = msgspec.to_builtins(table.found)
    return list(rows.values())


def _data_row(impact: Row, found: Findings) -> Row:
    unique_id = impact["unique_id"]
    data = found.compared.tables[unique_id].found
    may_differ = {name.lower() for name in impact["columns"]}
    expected, other = _differences(data, may_differ)
    notes = list(_notes(data))
    suspects = [name for name in data.reads_clock if data.changed is None or data.changed.get(name)]
    if suspects and data.rows_differ:
        (expected if expected and not other else other).append(f"the run's time goes into {_columns(suspects)}")
    if expected and data.rows_differ and (snapshots := _snapshots_above(unique_id, found)):
        expected.append(f"here it lacks the history of {_names(snapshots)}")
    if other:
        is_incremental = found.project.nodes[unique_id].incremental is not None
        cause = f"{_NEWER_DATA}, or from its earlier runs" if is_incremental else _NEWER_DATA
        notes.insert(0, f"The change does not explain this, which {cause}: {_joined(other)}.")
    return {
        "unique_id": unique_id,
        "rows_before": data.rows_before,
        "rows_after": data.rows_after,
        "same": data.is_same,
        "expected": _joined(expected),
        "difference": _joined([*expected, *other]) or "none",
        "note": " ".join(notes),
    }


def _snapshots_above(unique_id: str, found: Findings) -> list[str]:
    """Those that the review built for it."""
    nodes, built = found.project.nodes, found.build.results

    def parents(each: str) -> Iterator[str]:
        return (one for one in nodes[each].depends_on if one in built or (one in nodes and nodes[one].is_ephemeral))

    has_any = any(Kind.of(each) is Kind.SNAPSHOT for each in built)
    return [each for each in reachable([unique_id], parents) if Kind.of(each) is Kind.SNAPSHOT] if has_any else []


def _differences(data: DataChange, may_differ: Collection[str]) -> tuple[list[str], list[str]]:
    """In words: those that lineage expects of the change, and the others."""
    if data.rows_before is None:
        return [f"new, with {counted(data.rows_after, 'row')}"], []
    expected: list[str] = []
    other: list[str] = []
    is_any = ALL_COLUMNS in may_differ
    # Another value in the key, or in any column where there is none, makes another row.
    in_rows = set(may_differ) - {name.lower() for name in (*data.columns_added, *data.columns_removed)}
    in_rows -= {name.lower() for name in (*(data.changed or ()), *data.left_out)}
    if data.added or data.removed:
        (expected if in_rows else other).append(_about_rows(data))
    for name, count in sorted((data.changed or {}).items(), key=lambda each: -each[1]):
        if count:
            words = f"`{name}` differs in {count:,} of {data.rows_after - data.added:,}"
            (expected if is_any or name.lower() in may_differ else other).append(words)
    for names, verb in ((data.columns_added, "gains"), (data.columns_removed, "loses")):
        expected += [f"it {verb} {_columns(names)}"] if names else []
    expected += [f"`{name}` was {was} and is {now}" for name, (was, now) in data.retyped.items()]
    return expected, other


def _about_rows(data: DataChange) -> str:
    if data.added and data.removed:
        return f"{counted(data.added, 'row')} added and {data.removed:,} removed"
    return f"{counted(data.added, 'row')} more" if data.added else f"{counted(data.removed, 'row')} fewer"


def _notes(data: DataChange) -> Iterator[str]:
    yield from (f"The key {key} repeats or is null." for key in data.not_unique)
    if not data.key and data.rows_differ and data.rows_before is not None:
        yield "Without a key, a changed row counts as removed and added."
    if data.filtered:
        yield "Only the rows of its filter were read."
    yield from (f"{name} was not compared: {reason}." for name, reason in data.left_out.items())


def _joined(parts: Sequence[str]) -> str:
    return ", and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _failures(found: Findings) -> Iterator[Row]:
    if found.compile_error and not found.build.errors:
        yield {"unique_id": found.project.name, "message": found.compile_error}
    for unique_id, message in found.build.errors.items():
        yield {"unique_id": unique_id, "message": message}
    for unique_id, message in found.incremental_runs.failed.items():
        yield {
            "unique_id": unique_id,
            "message": f"It builds from nothing, but fails over production's table: {message}",
        }


def _left_out(found: Findings) -> Iterator[Row]:
    build = found.build
    skipped = (each for each, result in build.results.items() if result == "skipped" and Kind.of(each) in BUILT_KINDS)
    has_run = any(result != "skipped" for result in build.results.values())
    hooks = (each for each in found.hooks if each in build.results or (has_run and Kind.of(each) is Kind.OPERATION))
    steps = {
        "build": dict.fromkeys(skipped, "Something above it failed.") | build.refused,
        "comparison": found.compared.left_out,
        "incremental run": found.incremental_runs.not_run,
        "hook": dict.fromkeys(hooks, "It may write outside the review's own tables."),
    }
    for step, reasons in steps.items():
        for unique_id, reason in reasons.items():
            if Kind.of(unique_id) not in TEST_KINDS or not reason.startswith("It reads"):
                sentence = f"{reason[0].upper()}{reason[1:].rstrip('.')}." if reason[:5] != "meta." else f"{reason}."
                yield {"unique_id": unique_id, "step": step, "reason": sentence}


def _about_data(data: Sequence[Row], found: Findings) -> Iterator[str]:
    changed = [row for row in data if row["expected"]]
    for row in changed[:_TABLES_IN_SUMMARY]:
        yield f"{_name(row['unique_id'])}: {row['expected']}."
    if more := len(changed[_TABLES_IN_SUMMARY:]):
        yield f"The data of {counted(more, 'more table')} changes."
    if reached := _exposures_reached(found, {row["unique_id"] for row in changed}):
        yield f"Reaches {_names(reached)}."
    if drifted := [row["unique_id"] for row in data if not (row["same"] or row["expected"])]:
        yield f"A difference in {_names(drifted)} {_NEWER_DATA}."
    if same := sum(row["same"] for row in data):
        yield f"{counted(same, 'table')} {'has' if same == 1 else 'have'} the same data."
    if not found.build.results:
        yield "No table may differ, so none was built."
    removed = (row["node"] for row in found.diff.rows("nodes") if row["change"] == "removed")
    if gone := [each for each in removed if Kind.of(each) in BUILT_KINDS]:
        yield f"Removed: {_names(gone)}."


def _exposures_reached(found: Findings, changed: set[str]) -> list[str]:
    """Not through a table that turned out to have the same data."""
    nodes, affected = found.project.nodes, {row["unique_id"] for row in found.diff.rows("impact")}
    affected -= {each for each, table in found.compared.tables.items() if table.found.is_same}

    def parents(unique_id: str) -> Iterator[str]:
        return filter(affected.__contains__, nodes[unique_id].depends_on if unique_id in nodes else ())

    exposures = (row["exposure"] for row in found.diff.rows("exposures"))
    return [each for each in exposures if not changed.isdisjoint(reachable([each], parents))]


def _about_the_rest(found: Findings, failures: Sequence[Row], left_out: Sequence[Row]) -> Iterator[str]:
    if failures:
        yield f"Failed: {_names([row['unique_id'] for row in failures])}."
    for step, words in (
        ("build", "Not built"),
        ("comparison", "Not compared"),
        ("incremental run", "Not run incrementally"),
    ):
        if names := [row["unique_id"] for row in left_out if row["step"] == step]:
            yield f"{words}: {_names(names)}."
    if not found.diff.is_clean:
        yield f"The diff fails: {_why_the_diff_fails(found.diff)}."
    if refreshes := found.diff.answers["deploy"]["full_refresh"]:
        yield f"The deploy needs a full refresh of {_names(refreshes)}."
    if not found.gate.is_clean:
        yield f"The gate fails: {found.gate.summary.removeprefix('Failed: ')}"


def _why_the_diff_fails(diff: Report) -> str:
    failing = sum(row["verdict"] == "breaks" for row in diff.rows("impact"))
    counts = {
        "breaking change": len(diff.rows("breaks")) + failing,
        "new PII finding": len(diff.rows("new_pii")),
        "unjudged model": len(diff.answers["not_judged"]),
    }
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def _columns(names: Sequence[str]) -> str:
    return listed((f"`{each}`" for each in names), len(names))


def _names(unique_ids: Sequence[str]) -> str:
    return listed(map(_name, unique_ids), len(unique_ids))


def _name(unique_id: str) -> str:
    """A generic test's id ends with a hash."""
    name = unique_id.split(".", 2)[-1]
    return name.partition(".")[0] if Kind.of(unique_id) is Kind.TEST else name
