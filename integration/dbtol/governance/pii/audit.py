"""The PII audit: which exposures hold personal data, and what else an auditor asks next."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal

from attrs import frozen

from dbtol.governance.formats.report import Report, Section
from dbtol.governance.pii.candidates import PiiCandidates
from dbtol.governance.pii.reach import PiiReach
from dbtol.governance.policy import Policy
from dbtol.lineage.graph.column_graph import ColumnGraph, ColumnId, ColumnUse, column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.lineage.impact.reach import impact_of
from dbtol.model import Project
from dbtol.model.declared_nodes import declared_nodes
from dbtol.model.graph_walks import path_to
from dbtol.model.project import TABLE_KINDS
from dbtol.wording import counted

Precision = Literal["column", "model"]
# Of dbt's own tests. `not_null` stores whole rows, and any other test may.
_STORE_ONE_COLUMN = ("unique", "accepted_values", "relationships")


@frozen
class PiiFinding:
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
class FlaggedColumn:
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
class UnflaggedColumn:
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


class PiiAudit:
    def __init__(self, project: Project, graph: ColumnGraph, policy: Policy) -> None:
        self._project = project
        self._graph = graph
        self._reach = PiiReach(project, graph, policy)
        self._nodes = {node.unique_id: node for node in declared_nodes(project)}
        self._spellings = cache(self._spellings_in)
        self._name = cache(self._name_of)
        # The columns with personal data in each table.
        self._held: dict[str, list[ColumnId]] = defaultdict(list)
        for column in self._reach.reached:
            if self._nodes[column.node].kind in TABLE_KINDS:
                self._held[column.node].append(column)
        self._policy = policy
        self.findings = sorted(self._findings(), key=lambda each: (each.column, each.exposure))

    def report(self) -> Report:
        untraced = {
            each: reason for each in self._nodes if each in self._held and (reason := self._graph.untraced_reason(each))
        }
        candidates = PiiCandidates(self._project, self._graph, self._policy, self._reach).find()
        sections = (
            Section(
                key="findings",
                title="Personal data in exposures",
                columns=("column", "exposure", "owner", "precision", "path"),
                rows=self.findings,
                more_columns=("owner_email", "pii_type", "note"),
            ),
            Section(
                key="flagged",
                title="Flagged columns",
                columns=("column", "flags", "pii_type", "exposure_count"),
                rows=self._flagged(),
            ),
            Section(
                key="indirect",
                title="Used only to join, filter, group or sort",
                columns=("column", "model", "uses", "through", "exposures"),
                rows=self._indirect_uses(),
            ),
            Section(
                key="unflagged",
                title="Personal data without the flag",
                columns=("column", "origin", "precision", "note"),
                rows=sorted(self._unflagged(), key=lambda each: each.column),
            ),
            Section(
                key="candidates",
                title="Named like personal data, and not flagged",
                columns=("column", "copies", "file", "yaml"),
                rows=candidates,
            ),
            Section(
                key="unread",
                title="PII tables that no exposure reads",
                columns=("table", "owner", "columns"),
                rows=self._unread(),
            ),
            Section(
                key="incomplete",
                title="Included whole, because their lineage is incomplete",
                columns=("model", "note"),
                rows=[{"model": each, "note": reason} for each, reason in untraced.items()],
            ),
        )
        summary = self._summary(untraced)
        if candidates:
            summary += f" {counted(len(candidates), 'unflagged column')} may hold personal data, going by their names."
        return Report("PII audit", summary, is_clean=not self.findings, sections=sections)

    def _summary(self, untraced: Iterable[str]) -> str:
        findings = self.findings
        if not self._reach.flags:
            return "Nothing was judged: no column is flagged as personal data."
        summary = f"{counted(len(self._reach.flags), 'flagged column')}. "
        if not any(node.exposure for node in self._nodes.values()):
            return summary + "Who reads them was not judged: the project declares no exposure."
        summary += f"Personal data reaches {counted(len({each.exposure for each in findings}), 'exposure')}."
        if vague := sum(each.precision == "model" for each in findings):
            summary += f" {vague} of {counted(len(findings), 'finding')} at model precision may over-report."
        if vague and any(not self._nodes[each].compiled_sql for each in untraced):
            summary += " Not every model is compiled in this manifest: run `dbt compile`, and audit again."
        return summary

    def _findings(self) -> Iterator[PiiFinding]:
        for path, doubt in self._reach.paths():
            node = self._nodes[path[-1].node]
            steps = [each.node if each.column == ALL_COLUMNS else self._name(each) for each in path[1:]]
            yield PiiFinding(
                column=self._name(path[0]),
                exposure=node.unique_id,
                path=(self._name(path[0]), *steps),
                owner=self._owner(node.unique_id),
                owner_email=node.exposure.owner.email if node.exposure else None,
                precision="model" if doubt else "column",
                pii_type=self._reach.flags[path[0]].pii_type,
                note=doubt,
            )

    def _flagged(self) -> list[FlaggedColumn]:
        counts = Counter(each.column for each in self.findings)
        return [
            FlaggedColumn(
                column=self._name(column),
                flags=tuple(str(mark) for mark in part.labels if mark.says_yes),
                pii_type=part.pii_type,
                exposure_count=counts[self._name(column)],
            )
            for column, part in sorted(self._reach.flags.items())
        ]

    def _indirect_uses(self) -> list[IndirectUse]:
        reach = self._reach
        used: dict[str, list[tuple[ColumnId, ColumnUse]]] = defaultdict(list)
        for column in reach.reached:
            for use in reach.uses(column):
                used[use.node].append((column, use))
        direct = {(each.column, each.exposure) for each in self.findings}
        behind = cache(lambda column: reach.flags_behind([column]))
        found = []
        for model, uses in used.items():
            selected = reach.flags_behind(self._held.get(model, ()))
            by_flag = defaultdict(list)
            for column, use in uses:
                for flag in behind(column) - selected:
                    by_flag[self._name(flag)].append((column, use))
            exposures = sorted(impact_of(self._graph, nodes=[model]).exposures) if by_flag else []
            found += [
                IndirectUse(
                    column=flagged,
                    model=model,
                    uses=tuple(sorted({use.use.value.lower() for _, use in its_uses})),
                    through=tuple(sorted({self._name(column) for column, _ in its_uses})),
                    exposures=tuple(each for each in exposures if (flagged, each) not in direct),
                )
                for flagged, its_uses in by_flag.items()
            ]
        return sorted(found, key=lambda each: (each.column, each.model))

    def _unflagged(self) -> Iterator[UnflaggedColumn]:
        """What may be personal data only because lineage is incomplete takes one row for its table."""
        reach = self._reach
        for unique_id, columns in self._held.items():
            if self._nodes[unique_id].is_ephemeral:  # It stores nothing.
                continue
            is_flagged_whole = ColumnId(unique_id, ALL_COLUMNS) in reach.flags
            vague_origin = None
            for column in columns:
                if column in reach.flags or (is_flagged_whole and column not in reach.said_no):
                    continue
                is_sure = column in reach.surely_reached
                origin = path_to(column, reach.surely_reached if is_sure else reach.reached)[0]
                if is_sure:
                    note = "It is marked as holding none." if column in reach.said_no else None
                    yield UnflaggedColumn(self._name(column), self._name(origin), "column", note)
                elif origin.node != unique_id:
                    vague_origin = vague_origin or origin
            if vague_origin:
                yield UnflaggedColumn(f"{unique_id}.{ALL_COLUMNS}", self._name(vague_origin), "model", None)

    def _unread(self) -> list[UnreadTable]:
        read = {column.node for column in self._reach.upstream(self._reach.exposures())}
        tables = [
            UnreadTable(unique_id, self._column_names(columns), self._owner(unique_id))
            for unique_id, columns in sorted(self._held.items())
            if unique_id not in read and not self._nodes[unique_id].is_ephemeral
        ]
        return tables + sorted(self._stored_failures(), key=lambda each: each.table)

    def _stored_failures(self) -> Iterator[UnreadTable]:
        """A test that stores its failures copies rows to a table that nobody thinks of masking."""
        for unique_id, node in self._project.nodes.items():
            if (test := node.test) and test.stores_failures:
                columns = [column for parent in node.depends_on for column in self._held.get(parent, ())]
                tested = column_key(test.column or "")
                if test.generic_name in _STORE_ONE_COLUMN and tested.isidentifier():
                    kept = (ALL_COLUMNS, tested)
                    columns = [each for each in columns if each.node == test.subject and each.column in kept]
                if columns:
                    names = tuple(dict.fromkeys(self._column_names(columns)))
                    yield UnreadTable(unique_id, names, self._owner(columns[0].node))

    def _column_names(self, columns: Iterable[ColumnId]) -> tuple[str, ...]:
        return tuple(sorted(self._spellings(each.node).get(each.column, each.column) for each in columns))

    def _owner(self, unique_id: str) -> str | None:
        return ", ".join(self._project.owners(self._nodes[unique_id])) or None

    def _name_of(self, column: ColumnId) -> str:
        return f"{column.node}.{self._column_names([column])[0]}"

    def _spellings_in(self, unique_id: str) -> dict[str, str]:
        """As the YAML spells each column, else as the SQL does."""
        lineage = self._graph.lineage(unique_id)
        names = [*(lineage.columns if lineage else ()), *(column.name for column in self._nodes[unique_id].columns)]
        return {column_key(name): name for name in names}
