"""A wrapped run's memory: what it learns from outside its own artifacts, and what it leaves for a replay."""

from collections.abc import Mapping

from dbtol.lineage import preload
from dbtol.lineage.tables.store import digest
from dbtol.locations.named_catalog import NamedCatalog
from dbtol.model import Invocation, WarehouseLocation
from dbtol.runfolders.recalled_tables import RECALLED, encode_recalled
from dbtol.runfolders.run_memory import RunMemory
from dbtol.wrapper.error_boundary import never_fails_dbt
from dbtol.wrapper.run_plan import RunPlan

_TRACING_COMMANDS = ("run", "build", "snapshot")


class LiveMemory(RunMemory):
    def __init__(self, plan: RunPlan) -> None:
        super().__init__(plan.settings, plan.profile.secrets)
        self._plan = plan

    def vars_checksum(self, names: frozenset[str]) -> str | None:
        project = self._plan.project
        # --vars often differ from run to run, as a date does, and seldom choose columns.
        if not names.isdisjoint(project.variables):
            return None
        sections = {"": project.effective_variables} | dict(project.effective_variables)
        values = sorted(
            f"{scope}.{name}={section[name]!r}"
            for scope, section in sections.items()
            if isinstance(section, Mapping)
            for name in names & section.keys()
        )
        # A short credential could be guessed from its checksum.
        return digest(self._plan.profile.secrets.text("\n".join(values))).hex()[:12]

    def prepare(self, location: WarehouseLocation) -> None:
        """While dbt loads. With nothing in the store, the parser is sure to be needed."""
        plan = self._plan
        others = {plan.project.usual_target_dir, plan.state_dir} - {plan.project.target_dir}
        self.folders = sorted(filter(None, others))
        if address := plan.settings.catalog_json:
            self.more_tables = NamedCatalog(address, plan.settings).tables
        if self.store.is_new and self._plan.command in _TRACING_COMMANDS:
            preload(location.adapter)

    def finish(self, invocation: Invocation, *, sent_events: bool) -> dict[str, bytes]:
        """The files that it adds to the run folder. They are in the target directory by then."""
        target_dir, files = self._plan.project.target_dir, {}
        with never_fails_dbt("this run's columns were not saved, so later runs may have less column lineage"):
            if invocation.location:
                self.learn_catalog(target_dir, invocation.location)
            self.close()
        with never_fails_dbt("`send-events` may have less column lineage for this run"):
            if sent_events and not self.recalled.is_empty:
                files[RECALLED] = self._plan.profile.secrets.artifact(encode_recalled(invocation, self.recalled))
                if target_dir.is_dir():
                    (target_dir / RECALLED).write_bytes(files[RECALLED])
        return files
