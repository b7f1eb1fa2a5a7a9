"""The PII audit: which exposures hold personal data, and what else an auditor asks next."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Literal

from attrs import frozen

from dbtol.governance.flags import WHOLE, folded
from dbtol.governance.flow import Spot
from dbtol.governance.policy import Policy
from dbtol.governance.report import Report, Section, counted
from dbtol.governance.spread import Spread
from dbtol.graph.reach import path_to, reachable
from dbtol.model import Lineage, Project, Use
from dbtol.model.project import TABLE_KINDS

Precision = Literal["column", "model"]
# Of dbt's own tests. `not_null` stores whole rows, and any other test may.
_STORE_ONE_COLUMN = ("unique", "accepted_values", "relationships")


@frozen
class Finding:
    column: str
    exposure: str
    path: tuple[str, ...]
    owner: str | None
    owner_email: str | None
    precision: Precision
    pii_type: str | None
    # Why the precision is `model`.
    note: str | None


@frozen
class Flagged:
    column: str
    flags: tuple[str, ...]
    pii_type: str | None
    exposure_count: int


@frozen
class IndirectUse:
    column: str
    model: str
    uses: tuple[str, ...]
    # The columns in the model's SQL that carry it.
    through: tuple[str, ...]
    # Those whose rows it shapes, and that it does not reach itself.
    exposures: tuple[str, ...]


@frozen
class Unflagged:
    column: str
    # The nearest flag.
    origin: str
    precision: Precision
    note: str | None


@frozen
class UnreadTable:
    table: str
    columns: tuple[str, ...]
    owner: str | None


class Audit:
    def __init__(self, project: Project, lineages: Mapping[str, Lineage], policy: Policy) -> None:
        self._project = project
        self._lineages = lineages
        self._spread = Spread(project, lineages, policy)
        self._nodes = self._spread.flow.nodes
        self._spellings = cache(self._spellings_in)
        self._name = cache(self._name_of)
        self._held: dict[str, list[Spot]] = defaultdict(list)
        for spot in self._spread.reached:
            if self._nodes[spot.node].kind in TABLE_KINDS:
                self._held[spot.node].append(spot)
        self.findings = sorted(self._findings(), key=lambda each: (each.column, each.exposure))

    def report(self) -> Report:
        findings, flags = self.findings, self._spread.flags
        summary = f"{counted(len(flags), 'flagged column')}. "
        summary += f"Personal data reaches {counted(len({each.exposure for each in findings}), 'exposure')}."
        if vague := sum(each.precision == "model" for each in findings):
            summary += f" {vague} of {counted(len(findings), 'finding')} at model precision may over-report."
        if vague and any(not self._nodes[each].compiled_sql for each in self._spread.flow.gaps.keys() & self._held):
            summary += " Not every model is compiled in this manifest: run `dbt compile`, and audit again."
        gaps = [{"model": each, "note": gap} for each, gap in self._spread.flow.gaps.items() if each in self._held]
        shown = ("column", "exposure", "owner", "precision", "path")
        sections = (
            Section("findings", "Personal data in exposures", shown, findings, ("owner_email", "pii_type", "note")),
            Section("flagged", "Flagged columns", ("column", "flags", "pii_type", "exposure_count"), self._flagged()),
            Section(
                *("indirect", "Used only to join, filter, group or sort"),
                *(("column", "model", "uses", "through", "exposures"), self._indirect_uses()),
            ),
            Section(
                *("unflagged", "Personal data without the flag"),
                *(("column", "origin", "precision", "note"), sorted(self._unflagged(), key=lambda each: each.column)),
            ),
            Section("unread", "PII tables that no exposure reads", ("table", "owner", "columns"), self._unread()),
            Section("incomplete", "Included whole, for want of lineage", ("model", "note"), gaps),
        )
        return Report("PII audit", summary, not findings, sections)

    def _findings(self) -> Iterator[Finding]:
        for path, doubt in self._spread.routes():
            node = self._nodes[path[-1].node]
            yield Finding(
                column=self._name(path[0]),
                exposure=node.unique_id,
                path=(self._name(path[0]), *(s.node if s.column == WHOLE else self._name(s) for s in path[1:])),
                owner=self._owner(node.unique_id),
                owner_email=node.exposure.owner.email if node.exposure else None,
                precision="model" if doubt else "column",
                pii_type=self._spread.flags[path[0]].pii_type,
                note=doubt,
            )

    def _flagged(self) -> list[Flagged]:
        counts = Counter(each.column for each in self.findings)
        return [
            Flagged(name, tuple(str(mark) for mark in part.marks if mark.says_yes), part.pii_type, counts[name])
            for spot, part in sorted(self._spread.flags.items())
            for name in [self._name(spot)]
        ]

    def _indirect_uses(self) -> list[IndirectUse]:
        spread = self._spread
        used: dict[str, list[tuple[Spot, Use]]] = defaultdict(list)
        for spot in spread.reached:
            for model, use in spread.flow.uses(spot):
                used[model].append((spot, use))
        direct = {(each.column, each.exposure) for each in self.findings}
        behind = cache(lambda spot: spread.flags_behind([spot]))
        found = []
        for model, uses in used.items():
            selected = spread.flags_behind(self._held.get(model, ()))
            by_flag = defaultdict(list)
            for spot, use in uses:
                for flag in behind(spot) - selected:
                    by_flag[self._name(flag)].append((self._name(spot), use.value.lower()))
            exposures = self._exposures_below(model) if by_flag else []
            for column, its in by_flag.items():
                through, kinds = (tuple(sorted(set(each))) for each in zip(*its, strict=True))
                shaped = tuple(each for each in exposures if (column, each) not in direct)
                found.append(IndirectUse(column, model, kinds, through, shaped))
        return sorted(found, key=lambda each: (each.column, each.model))

    def _exposures_below(self, unique_id: str) -> list[str]:
        below = reachable([unique_id], lambda each: self._spread.flow.children.get(each, ()))
        return sorted(each for each in below if self._nodes[each].exposure)

    def _unflagged(self) -> Iterator[Unflagged]:
        """What may be personal data only for want of lineage takes one row for its table."""
        spread = self._spread
        for unique_id, spots in self._held.items():
            covered = Spot(unique_id, WHOLE) in spread.flags
            bare = [s for s in spots if s not in spread.flags and (not covered or s in spread.said_no)]
            vague = None
            for spot in bare:
                sure = spot in spread.surely_reached
                origin = path_to(spot, spread.surely_reached if sure else spread.reached)[0]
                if sure:
                    note = "It is marked as holding none." if spot in spread.said_no else None
                    yield Unflagged(self._name(spot), self._name(origin), "column", note)
                elif origin.node != unique_id:
                    vague = vague or origin
            if vague:
                yield Unflagged(f"{unique_id}.{WHOLE}", self._name(vague), "model", None)

    def _unread(self) -> list[UnreadTable]:
        read = {spot.node for spot in self._spread.upstream(self._spread.exposures())}
        tables = [
            UnreadTable(unique_id, self._columns(spots), self._owner(unique_id))
            for unique_id, spots in sorted(self._held.items())
            if unique_id not in read and not self._nodes[unique_id].is_ephemeral
        ]
        return tables + sorted(self._stored_failures(), key=lambda each: each.table)

    def _stored_failures(self) -> Iterator[UnreadTable]:
        """A test that stores its failures copies rows to a table that nobody thinks of masking."""
        for unique_id, node in self._project.nodes.items():
            if (test := node.test) and test.stores_failures:
                spots = [spot for parent in node.depends_on for spot in self._held.get(parent, ())]
                if test.generic_name in _STORE_ONE_COLUMN and folded(test.column or "").isidentifier():
                    kept = (WHOLE, folded(test.column or ""))
                    spots = [spot for spot in spots if spot.node == test.subject and spot.column in kept]
                if spots:
                    columns = tuple(dict.fromkeys(self._columns(spots)))
                    yield UnreadTable(unique_id, columns, self._owner(spots[0].node))

    def _columns(self, spots: Iterable[Spot]) -> tuple[str, ...]:
        return tuple(sorted(self._spellings(spot.node).get(spot.column, spot.column) for spot in spots))

    def _owner(self, unique_id: str) -> str | None:
        return ", ".join(self._project.owners(self._nodes[unique_id])) or None

    def _name_of(self, spot: Spot) -> str:
        return f"{spot.node}.{self._columns([spot])[0]}"

    def _spellings_in(self, unique_id: str) -> dict[str, str]:
        """As the YAML spells each column, else as the SQL does."""
        traced = self._lineages[unique_id].columns if unique_id in self._lineages else ()
        return {folded(name): name for name in (*traced, *(column.name for column in self._nodes[unique_id].columns))}


def lineages_of(project: Project) -> dict[str, Lineage]:
    from dbtol.columns import trace_project

    return {node.unique_id: lineage for node, lineage in trace_project(project)}
