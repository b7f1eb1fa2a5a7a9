"""Each table's last known columns, types and lineage, by dataset namespace and name."""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from functools import cache
from itertools import islice
from typing import TypeVar

import msgspec
from attrs import evolve
from msgspec.structs import replace

from dbtol.lineage.tables.store import LineageStore, digest, today
from dbtol.model import EdgeKind, Lineage, Project, Relation, TableFacts, WarehouseLocation
from dbtol.model.memory import BuiltTable, Outdated, PackedLineage, Recalled, SeenTable
from dbtol.secrets import Secrets
from dbtol.warehouses.naming import dataset_namespace
from dbtol.warehouses.same_warehouse import anchored

T = TypeVar("T")
# Gives a table's build from elsewhere, if it is later than the given time.
OtherBuild = Callable[[Relation, datetime | None], BuiltTable | None]
# Gives a checksum of what the repository sets these vars to, if that is what the run used.
VarsChecksum = Callable[[frozenset[str]], str | None]
_VARS = " vars"
# A table's record follows this many of the nearest tables behind its `*`, so that a long chain stays small.
_MOST_CHECKSUMS = 20


class Memory:
    """What a run was told of its tables, as its run folder has it. It learns nothing, and by default knows nothing."""

    def __init__(self, recalled: Recalled | None = None, secrets: Secrets | None = None) -> None:
        self.recalled = recalled or Recalled()
        self._secrets = secrets or Secrets()

    def built(self, relation: Relation) -> BuiltTable | None:
        return self.recalled.built.get(self._name(relation))

    def seen(self, relation: Relation, after: datetime | None) -> SeenTable | None:
        """None unless it is newer than `after`."""
        return _if_newer(self.recalled.seen.get(self._name(relation)), after)

    def lineage(self, relation: Relation) -> Lineage | None:
        """Of the table as it stands."""
        packed = self.recalled.lineages.get(self._name(relation))
        return packed.unpacked() if packed else None

    def standing(self, relation: Relation) -> tuple[BuiltTable, PackedLineage] | None:
        """The table that this run adds to, as its last build left it."""
        return self.recalled.standing.get(self._name(relation))

    def outdated(self, relation: Relation, lineage: Lineage, catalog_at: datetime) -> Outdated | None:
        """What a catalog.json of that time has wrong, once the table is built with this lineage."""
        return self.recalled.outdated.get(self._name(relation))

    def learn_build(self, relation: Relation, built: BuiltTable, lineage: Lineage | None, *, formulas: bool) -> None:
        """Call only for a build that succeeded. Without `formulas`, they are left out."""

    def learn_no_build(self, relation: Relation) -> None:
        """Call for a build that failed or was skipped."""

    def code_of(self, relation: Relation, behind_star: Iterable[Relation]) -> dict[str, str]:
        """For the `BuiltTable` of a build of the project's present code."""
        return {}

    def _name(self, relation: Relation) -> str:
        return self._secrets.name(relation.dotted).lower()


class StoredMemory(Memory):
    """Answers from the store, and keeps its answers in `recalled`, so that they hold for the whole run."""

    def __init__(
        self, store: LineageStore, location: WarehouseLocation, secrets: Secrets, until: datetime | None = None
    ) -> None:
        """For a run that is long over, `until` hides the builds that came after it."""
        super().__init__(secrets=secrets)
        self.location = location
        self.other_builds: list[OtherBuild] = []
        self._store = store
        self._until = until
        self._asked: set[tuple[str, str]] = set()
        self._code: dict[str, str] = {}
        self._anchored = cache(anchored)

    def use_code_of(self, project: Project, vars_checksum: VarsChecksum) -> None:
        """A deferred table is not among them, since other code builds it."""
        self._code = {
            self._name(relation): checksum
            for node in project.nodes.values()
            if (checksum := project.code_checksums.get(node.unique_id) or ",".join(node.seed_header or ()))
            for relation in node.relations
        }
        # They have an entry of their own, since a replay does not know them.
        for unique_id, names in project.vars_read.items():
            if (node := project.nodes.get(unique_id)) and (of_vars := vars_checksum(names)):
                self._code |= {self._name(relation) + _VARS: of_vars for relation in node.relations}

    def built(self, relation: Relation) -> BuiltTable | None:
        if self._is_first_time("built", relation):
            built = self._last_build(relation)
            for other in self.other_builds:
                built = other(relation, built.at if built else None) or built
            if built:
                self.recalled.built[self._name(relation)] = replace(built, is_edited=self._is_edited(built))
        return super().built(relation)

    def seen(self, relation: Relation, after: datetime | None) -> SeenTable | None:
        stored = self._get("seen", relation, SeenTable) if self._is_first_time("seen", relation) else None
        if seen := _if_newer(stored, after):
            self.recalled.seen[self._name(relation)] = seen
        return super().seen(relation, after)

    def lineage(self, relation: Relation) -> Lineage | None:
        built = self.built(relation)
        stands = built and self._is_first_time("lineage", relation) and built == self._last_build(relation)
        if stands and (packed := self._get("lineage", relation, PackedLineage)):
            self.recalled.lineages[self._name(relation)] = packed
        return super().lineage(relation)

    def standing(self, relation: Relation) -> tuple[BuiltTable, PackedLineage] | None:
        built = self._get("built", relation, BuiltTable) if self._is_first_time("standing", relation) else None
        # A run that is sent twice finds its own build, and adding the same SQL to that changes nothing.
        stands = built and (self._until is None or built.at <= self._until or built.run_began == self._until)
        if built and stands and (packed := self._get("lineage", relation, PackedLineage)):
            self.recalled.standing[self._name(relation)] = built, packed
        return super().standing(relation)

    def outdated(self, relation: Relation, lineage: Lineage, catalog_at: datetime) -> Outdated | None:
        earlier = self._last_build(relation)
        if earlier and not (self._until and catalog_at > self._until):
            before = self._get("lineage", relation, PackedLineage)
            columns = _redefined(before, lineage) if before else frozenset()
            if earlier.outdated and earlier.outdated.catalog_at >= catalog_at:
                columns |= earlier.outdated.columns
            if columns:
                self.recalled.outdated[self._name(relation)] = Outdated(catalog_at, columns)
        return super().outdated(relation, lineage, catalog_at)

    def learn_build(self, relation: Relation, built: BuiltTable, lineage: Lineage | None, *, formulas: bool) -> None:
        self._put("built", relation, replace(built, run_began=self._until), built.at)
        self._put("lineage", relation, lineage and PackedLineage.of(lineage, formulas=formulas), built.at)

    def learn_no_build(self, relation: Relation) -> None:
        # The edit did not get into the table here. A retry on another machine may still add columns.
        if (built := self._last_build(relation)) and self._is_edited(built):
            code = {name: self._code.get(name, checksum) for name, checksum in built.code.items()}
            built = self.recalled.built[self._name(relation)] = replace(built, code=code, whole=False)
            self._put("built", relation, built, built.at)

    def code_of(self, relation: Relation, behind_star: Iterable[Relation]) -> dict[str, str]:
        parents = list(behind_star)
        names = [self._name(each) + part for each in (relation, *parents) for part in ("", _VARS)]
        names += [name for each in parents if (built := self._get("built", each, BuiltTable)) for name in built.code]
        return dict(islice(((name, self._code[name]) for name in names if name in self._code), _MOST_CHECKSUMS))

    def _is_edited(self, built: BuiltTable) -> bool:
        return any(self._code.get(name, checksum) != checksum for name, checksum in built.code.items())

    def learn_catalog(self, tables: Collection[TableFacts]) -> None:
        if tables and self.is_news("catalog", max(facts.seen_at for facts in tables), len(tables)):
            for facts in tables:
                if facts.columns:
                    self._put("seen", facts.relation, seen_table(facts), facts.seen_at)

    def is_news(self, *identity: object) -> bool:
        """Whether this is its first mention today. A day later, the store may have dropped what it taught."""
        key = digest("news", self._anchored(self.location.namespace), today(), identity)
        if self._store.get(key, bool):
            return False
        self._store.put(key, b"true")
        return True

    def _last_build(self, relation: Relation) -> BuiltTable | None:
        built = self._get("built", relation, BuiltTable)
        return None if built and self._until and built.at > self._until else built

    def _is_first_time(self, topic: str, relation: Relation) -> bool:
        question = topic, self._name(relation)
        is_new = question not in self._asked
        self._asked.add(question)
        return is_new

    def _get(self, topic: str, relation: Relation, shape: type[T]) -> T | None:
        return self._store.get(self._key(topic, relation), shape)

    def _put(self, topic: str, relation: Relation, value: object, at: datetime) -> None:
        self._store.put(self._key(topic, relation), self._secrets.artifact(msgspec.json.encode(value)), at.timestamp())

    def _key(self, topic: str, relation: Relation) -> bytes:
        # An adapter without databases may write the schema for one in its catalog, and none in its manifest.
        named = evolve(relation, database="") if relation.database == relation.schema else relation
        return digest(topic, self._anchored(dataset_namespace(self.location, relation)), self._name(named))


def seen_table(facts: TableFacts) -> SeenTable:
    return SeenTable(facts.seen_at, {column.name: column.data_type for column in facts.columns})


def _redefined(before: PackedLineage, now: Lineage) -> frozenset[str]:
    """The columns that are gone, or that are made from other columns or by other formulas."""
    redefined = set()
    for name, edges in before.columns.items():
        # Formulas that hold a secret are not stored, so there only the inputs can be compared.
        withheld = any(kind is EdgeKind.TRANSFORMED and not formula for _, _, kind, formula, _ in edges)
        was = {(column, formula) for _, column, _, formula, _ in edges}
        made = {(edge.column, None if withheld else edge.formula) for edge in now.columns.get(name, ())}
        if name not in now.columns or was != made:
            redefined.add(name.lower())
    return frozenset(redefined)


def _if_newer(seen: SeenTable | None, after: datetime | None) -> SeenTable | None:
    return seen if seen and (after is None or seen.at > after) else None
