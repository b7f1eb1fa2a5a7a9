"""One version of the project's code, and dbt run on it within the limits that keep production safe."""

import json
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from dbtol.dbt.artifacts.deferral import write_state
from dbtol.dbt.artifacts.files import MANIFEST, RUN_RESULTS
from dbtol.dbt.artifacts.run_results import read_results
from dbtol.dbt.artifacts.whole_project import read_project
from dbtol.dbt.project.project_file import read_project_file
from dbtol.dbt.queries import Connection, Query
from dbtol.dbt.running import error_in
from dbtol.errors import DbtOlError
from dbtol.governance.diff.builds import refresh_selector
from dbtol.governance.review.project_copy import copy_project
from dbtol.governance.review.safety import limits_of
from dbtol.lineage.code.warehouse_jinja import asks_warehouse, querying_when_compiled
from dbtol.lineage.tables.standing_tables import configured_refresh
from dbtol.model import Kind, NodeResult, Project, Relation, Status
from dbtol.model.project import BUILT_KINDS
from dbtol.runfolders.variable_digests import encode_variable_digests
from dbtol.warehouses import warehouse_for

# What dbt adds to an error: the node, which the report names, and files that are gone when anyone reads it.
_PLACES = re.compile(r"(?m)(?<=Error) in \w+ [\w.-]+ \(.*\)$|^\s*(?:\(in |--> |compiled (?:[Cc]ode|SQL) at ).*")


class RefusedByDbt(DbtOlError):
    """dbt can reach the warehouse, and yet could not parse, compile or start to build the project."""


class Checkout:
    """dbt only parses it until the limits are known, since to compile is to run the queries in its Jinja."""

    def __init__(self, connection: Connection, directory: Path, production: Project, scratch: Path) -> None:
        self._connection, self._directory, self._production = connection, directory, production
        self._scratch = Path(tempfile.mkdtemp(dir=scratch))
        self.target_dir = self._scratch / "target"
        self._run(["parse"], directory)
        self.parsed = self._read(None)
        self._parsed_manifest = (self.target_dir / MANIFEST).rename(self._scratch / "parsed.json")
        self.limits = limits_of(self.parsed, production, connection, self._parsed_manifest)

    def compile(self, built: Collection[str] = ()) -> Project:
        """Its Jinja finds production's tables, but for those that the review has `built`."""
        state = self._state(without=built)
        excluded = self._excluding(self.limits.not_to_compile)
        self._run(["compile", *_deferring(state), *excluded], self._folder(ref=self._asked_tables(built)))
        project = self._read(state)
        # The copy lacks some, and has macros of ours.
        as_written = (Kind.OPERATION, Kind.MACRO)
        nodes = {each: node for each, node in project.nodes.items() if node.kind not in as_written}
        nodes |= {each: node for each, node in self.parsed.nodes.items() if node.kind in as_written}
        return replace(project, nodes=nodes, variables=self.parsed.variables)

    def build(self, selector: str, built: Collection[str], left_out: Collection[str]) -> dict[str, NodeResult]:
        """From nothing, with the tests. `built` are the nodes that the selector names."""
        words = ["build", "--full-refresh", "--select", *selector.split(), *self._excluding(left_out)]
        # Or they would add to what an earlier review left.
        nodes = (self.parsed.nodes[each] for each in sorted(built) if Kind.of(each) is not Kind.SNAPSHOT)
        protected = [node.unique_id for node in nodes if configured_refresh(node) is False]
        folder = self._folder(should_full_refresh=protected, should_store_failures=sorted(self.limits.unstored))
        return self._results([*words, *_deferring(self._state(without=built))], folder)

    def run_as(self, aliases: Mapping[str, str], built: Collection[str]) -> dict[str, NodeResult]:
        """Runs these nodes over tables of other names, without tests. They read the review's own `built` tables."""
        selected = refresh_selector(self.parsed, aliases).split()
        words = ["build", "--select", *selected, "--indirect-selection", "empty"]
        # A name may select more than one node.
        names = {self.parsed.nodes[each].name for each in aliases}
        namesakes = [each for each in self.limits.refused if self.parsed.nodes[each].name in names]
        words += [*self._excluding(namesakes), *_deferring(self._state(without=built))]
        results = self._results(words, self._folder(generate_alias_name=aliases))
        for each in aliases.keys() & results.keys():
            message = re.sub(f"(?i){aliases[each]}", self.parsed.nodes[each].name, results[each].message or "")
            results[each] = replace(results[each], message=message)
        return results

    def _folder(self, **overrides: Collection[str]) -> Path:
        """The project's own, unless it needs a copy."""
        if not (self.limits.hooks or any(overrides.values())):
            return self._directory
        copy = Path(tempfile.mkdtemp(dir=self._scratch), "project")
        copy_project(self.parsed, self._directory, copy, self._connection.options, self.limits.hooks, overrides)
        return copy

    def _asked_tables(self, built: Collection[str]) -> dict[str, dict[str, str | None]]:
        """dbt Core v2 defers no node that it compiles, so a query in Jinja would not find its table."""
        project, theirs, found = self.parsed, self._production_tables(built), {}
        askers = (node for node in project.nodes.values() if self._connection.dbt.is_v2 and node.depends_on)
        for each in {each for node in askers if asks_warehouse(project, node) for each in node.depends_on}:
            if each in theirs and (own := project.nodes[each].relation):
                table = theirs[each]
                parts = {"database": table.database or None, "schema": table.schema, "identifier": table.identifier}
                found[f"{own.schema}.{own.identifier}".lower()] = parts
        return found

    def _production_tables(self, without: Collection[str]) -> dict[str, Relation]:
        nodes = self._production.nodes.items()
        return {each: n.relation for each, n in nodes if n.kind in BUILT_KINDS and n.relation and each not in without}

    def _excluding(self, unique_ids: Collection[str]) -> list[str]:
        return ["--exclude", *refresh_selector(self.parsed, unique_ids).split()] if unique_ids else []

    def _state(self, without: Collection[str]) -> Path:
        """A folder to defer to, whatever form production's state came in and whichever dbt wrote it."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        write_state(self._parsed_manifest, self._production_tables(without), folder / MANIFEST)
        return folder

    def _read(self, state: Path | None) -> Project:
        connection = self._connection
        project = read_project(self.target_dir, detail=True, project_dir=self._directory, state_dir=state)
        if state:
            return project
        options = connection.options.with_flags({"--project-dir": self._directory})
        digests = encode_variable_digests("", read_project_file(options), options, connection.profile.secrets)
        return replace(project, variables=json.loads(digests)["digests"])

    def _results(self, words: Sequence[str], directory: Path) -> dict[str, NodeResult]:
        connection, path = self._connection, self.target_dir / RUN_RESULTS
        path.unlink(missing_ok=True)
        code, output = self._start([*words, *connection.options.line.only(["--threads"])], directory)
        results = read_results(path, warehouse_for(None), connection.errors).nodes if path.exists() else ()
        if code and not any(each.status in (Status.ERROR, Status.FAIL) for each in results):
            raise self._refusal("build", output)
        with_rows = querying_when_compiled(self.parsed) if code else ()

        def message(result: NodeResult) -> str:
            text = _PLACES.sub("", result.message or "")
            # Its SQL does not vouch for a word, since Jinja may have put a row's value there.
            return connection.quoted(connection.errors.mask(text) if result.unique_id in with_rows else text)

        return {each.unique_id: replace(each, message=message(each), sql=None) for each in results}

    def _run(self, words: Sequence[str], directory: Path) -> None:
        code, output = self._start(words, directory)
        if code:
            raise self._refusal(words[0], output)

    def _start(self, words: Sequence[str], directory: Path) -> tuple[int, str]:
        with self._connection.started(words, directory, self._scratch) as dbt:
            return dbt.finish()

    def _refusal(self, verb: str, output: str) -> DbtOlError:
        connection = self._connection
        (answer,) = connection.run([Query("select 1")], connection.options.settings.query_timeout)
        if answer.error:
            return DbtOlError(f"dbt could not query the warehouse: {answer.error}")
        return RefusedByDbt(f"dbt could not {verb} the project: {connection.masked(error_in(output))}")


def _deferring(state: Path) -> list[str]:
    return ["--defer", "--favor-state", "--state", str(state)]
