"""Sends our own queries through the user's dbt and profile, so that we need no drivers and hold no credentials.

The queries are written into a scratch project, as singular tests that run them while they compile. So dbt parses
none of the user's project, runs no hook and creates no schema, and yet gives us its threads, goes on after an error,
and cancels what is running when it is interrupted. `run-operation` does none of those three.
"""

import json
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from attrs import field, frozen

from dbtol.dbt.artifacts.files import RUN_RESULTS
from dbtol.dbt.artifacts.run_results import read_results
from dbtol.dbt.executable import find_dbt
from dbtol.dbt.installed_version import Installation, inspect
from dbtol.dbt.options import Options
from dbtol.dbt.preloaded import PreloadedDbt
from dbtol.dbt.project.profile import Profile, read_profile
from dbtol.dbt.project.project_file import PROJECT_FILE, ProjectFile, read_project_file
from dbtol.dbt.project.source_files import code_and_file_names, package_texts, source_texts
from dbtol.dbt.running import COLOUR, RunningDbt, error_in
from dbtol.dbt.version_options import options_for
from dbtol.errors import ArtifactError, DbtOlError, ProjectError
from dbtol.messages import hide, one_line
from dbtol.model import Relation, WarehouseLocation
from dbtol.secrets.errors import AlreadyMasked, ErrorMasker
from dbtol.settings.home import make_private
from dbtol.warehouses import warehouse_for
from dbtol.wording import duration

SCRATCH_PROJECT = "dbt_ol"
# A node costs dbt Core v1 more than a small query does, so a node runs many. These are enough to keep threads busy.
_FEWEST_NODES, _MOST_QUERIES_A_NODE = 16, 50
_QUOTED_LENGTH = 600
_MARK = re.compile(r"<dbt-ol (\d+)>(.*)")
# What dbt adds to an error about our scratch project: its heading, the places, and v2's backtrace.
_ABOUT_THE_NODE = re.compile(
    r" in test queries_\d+ \(.*\)|^\s*(?:> (?:in macro|called by) |\(in |--> |\d+: |at \S+:\d+:\d+$).*", re.MULTILINE
)
# The error at the end of `dbt_ol_run` keeps dbt from running the test itself.
_MACRO = """
{% macro dbt_ol_run(queries) %}{% if execute %}
  {% for number, query in queries %}
    {% do print('<dbt-ol ' ~ number ~ '>') %}
    {% set answer = dbt_ol_columns(query) if query is mapping else dbt_ol_rows(query) %}
    {% do print('<dbt-ol ' ~ number ~ '>' ~ tojson(answer)) %}
  {% endfor %}
  {% do exceptions.raise_compiler_error('done') %}
{% endif %}{% endmacro %}

{% macro dbt_ol_rows(sql) %}
  {% call statement('query', fetch_result=true) %}{{ sql }}{% endcall %}
  {% set table, rows = load_result('query').table, [] %}
  {% do adapter.commit() %}
  {% for row in table.rows %}
    {% set cells = [] %}
    {% for cell in row %}{% do cells.append(none if cell is none else cell | string) %}{% endfor %}
    {% do rows.append(cells) %}
  {% endfor %}
  {% do return([table.column_names | list, rows]) %}
{% endmacro %}

{% macro dbt_ol_columns(relation) %}
  {% set rows = [] %}
  {% for column in adapter.get_columns_in_relation(api.Relation.create(**relation)) %}
    {% set is_array = target.type == 'bigquery' and column.mode == 'REPEATED' %}
    {% do rows.append([column.name, 'ARRAY<' ~ column.dtype ~ '>' if is_array else column.dtype]) %}
  {% endfor %}
  {% do return([['name', 'type'], rows]) %}
{% endmacro %}
"""
# The user's variables that are meant for their own runs. To unset one would let `.env` set it again, so each gets a
# harmless value if there is one.
_NOT_FOR_US: Mapping[str, str | None] = {
    **dict.fromkeys(("DEFER", "FAVOR_STATE", "FAIL_FAST", "STORE_FAILURES", "WARN_ERROR", "QUIET", "DEBUG"), "false"),
    **dict.fromkeys(("EMPTY", "FULL_REFRESH", "EXPORT_TO_OTLP", "NO_PRINT"), "false"),
    **dict.fromkeys(("PRINT", "WRITE_JSON"), "true"),
    **dict.fromkeys(("STATE", "DEFER_STATE", "RESOURCE_TYPES", "EXCLUDE_RESOURCE_TYPES", "SAMPLE")),
    **dict.fromkeys(("WARN_ERROR_OPTIONS", "INVOCATION_ID", "OTEL_FILE_NAME", "OTEL_PARQUET_FILE_NAME")),
    "LOG_FORMAT": "text",
    "LOG_LEVEL": "info",
}


class QueryError(DbtOlError):
    """dbt could run none of the queries."""


@frozen
class Query:
    sql: str
    # dbt renders it first, with `target`. Otherwise it reaches the warehouse as it is.
    is_jinja: bool = False


@frozen
class ColumnsOf:
    """In place of a query. Its answer has a row for each column that the adapter finds, with its name and type."""

    relation: Relation

    @property
    def sql(self) -> str:
        return self.relation.dotted


def quoting_of(relation: Relation) -> dict[str, bool]:
    """dbt's `quoting`, as the project has it for this table."""
    parts = {"database": relation.database, "schema": relation.schema, "identifier": relation.identifier}
    return {key: any(quote + part in relation.rendered for quote in '"`[') for key, part in parts.items()}


@frozen
class Answer:
    columns: tuple[str, ...] = ()
    # Each cell as Python writes the driver's value.
    rows: tuple[tuple[str | None, ...], ...] = ()
    # On one line, and masked.
    error: str | None = None

    @property
    def records(self) -> list[dict[str, str | None]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


@frozen(slots=False)
class Connection:
    """The user's dbt, and a target of their profile."""

    dbt: Installation
    options: Options
    project: ProjectFile
    profile: Profile
    _preloaded: list[PreloadedDbt] = field(factory=list, init=False)
    # What dbt Core v1 parsed in the first scratch project. Its own macros are a third of the time of a start.
    _parsed: list[bytes] = field(factory=list, init=False)

    @staticmethod
    def of(given: Options) -> "Connection":
        dbt = inspect(find_dbt(given.settings))
        if dbt.is_cloud_cli:
            raise DbtOlError("this `dbt` is the dbt Cloud CLI, which has no profile to query the warehouse with")
        options = options_for(dbt, given)
        project = read_project_file(options)
        profile = read_profile(options, project)
        if profile.location is None:
            raise ProjectError(f"{profile.path}: the profile {profile.name!r} has no target {profile.target_name!r}")
        return Connection(dbt, options, project, profile)

    @property
    def location(self) -> WarehouseLocation:
        assert self.profile.location is not None
        return self.profile.location

    def read_secrets(self) -> None:
        """Adds those that only the project's code tells of, and keeps them all out of our messages."""
        secrets, project = self.profile.secrets, self.project
        hide(secrets.name)
        secrets.read_code(source_texts(project.directory, self.options.env, project.effective_variables))
        secrets.read_code(package_texts(project.directory, self.options))

    def run(
        self,
        queries: Sequence[Query | ColumnsOf],
        timeout: float | None = None,
        on_answer: Callable[[int, Answer], None] | None = None,
    ) -> list[Answer]:
        """Runs them in any order, several at a time. One that fails, or takes over `timeout` seconds, has an `error`.

        dbt starts once. It starts a second time if any query fails, and again for each one that we have to cancel.
        """
        answers: dict[int, Answer] = {}

        def answered(number: int, answer: Answer) -> None:
            answers[number] = answer
            if on_answer:
                on_answer(number, answer)

        nodes = max(_FEWEST_NODES, len(queries) // _MOST_QUERIES_A_NODE)
        while waiting := [number for number in range(len(queries)) if number not in answers]:
            batches = [waiting[first::nodes] for first in range(min(nodes, len(waiting)))]
            errors = _Attempt(self, queries, batches, answered).run(timeout)
            if not answers and len(errors) < len(queries) and len(set(errors.values())) == 1:
                self._check_login(next(iter(errors.values())), timeout)
            for number, error in errors.items():
                answered(number, Answer(error=error))
            # An error ends its node, so from now on no query waits behind another.
            nodes = len(queries)
        return [answers[number] for number in range(len(queries))]

    def _check_login(self, error: str, timeout: float | None) -> None:
        """To try a wrong password for each query could lock the account."""
        if self.run([Query("select 1")], timeout)[0].error == error:
            raise QueryError(f"dbt could not query the warehouse: {error}")

    @contextmanager
    def reusing_dbt(self) -> Iterator[None]:
        """Within it, each start of dbt Core v1 after the first takes half as long."""
        with self.scratch_folder() as scratch:
            self._preloaded.extend(filter(None, [PreloadedDbt.of(self.dbt, self._environment(scratch))]))
            try:
                yield
            finally:
                while self._preloaded:
                    self._preloaded.pop().close()

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        parent = self.options.settings.temp_dir
        with tempfile.TemporaryDirectory(prefix="dbt-ol-", dir=parent and make_private(parent)) as folder:
            yield Path(folder).absolute()

    @contextmanager
    def scratch_project(self, files: Mapping[str, str]) -> Iterator[Path]:
        project = {"name": SCRATCH_PROJECT, "version": "1.0.0", "config-version": 2, "profile": self.profile.name}
        # The user may have opted out in their own project's file.
        project["flags"] = {"send_anonymous_usage_stats": False}
        with self.scratch_folder() as folder:
            for name, text in {PROJECT_FILE: json.dumps(project), "macros/run.sql": _MACRO, **files}.items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_text(text, "utf-8")
            parsed = folder / "target" / "partial_parse.msgpack"
            if self._parsed:
                parsed.parent.mkdir()
                parsed.write_bytes(self._parsed[0])
            yield folder
            if not (self._parsed or self.dbt.is_v2) and parsed.exists():
                self._parsed.append(parsed.read_bytes())

    @contextmanager
    def started(self, words: Sequence[str], project_dir: Path, scratch: Path) -> Iterator[RunningDbt]:
        """dbt writes only to `scratch`. It keeps our working directory, which a DuckDB path is relative to."""
        # A flag that the user's own runs lack would make dbt Core v1 parse their whole project again. A command that
        # reaches the warehouse is told its target all the same.
        is_implied = words[0] in ("ls", "parse") and self.options.line.command != "retry"
        flags = {
            "--project-dir": project_dir,
            "--profiles-dir": self.profile.path.parent,
            "--profile": self.options.flag("--profile") if is_implied else self.profile.name,
            "--target": self.options.flag("--target") if is_implied else self.profile.target_name,
            "--vars": self.project.variables and json.dumps(self.project.variables, default=str),
        }
        command = [self.dbt.path, *words, *(str(word) for pair in flags.items() if pair[1] for word in pair)]
        running = RunningDbt(command, self._environment(scratch), next(iter(self._preloaded), None))
        try:
            yield running
        finally:
            running.stop()

    def masked(self, message: str, sql: str = "") -> str:
        """What dbt or the warehouse said, fit to show and to store."""
        return self.quoted(self.errors.mask(_ABOUT_THE_NODE.sub("", COLOUR.sub("", message)), sql))

    def quoted(self, message: str) -> str:
        """For a message that `errors` has rid of row values."""
        return one_line(self.profile.secrets.text(message))[:_QUOTED_LENGTH]

    @cached_property
    def errors(self) -> ErrorMasker:
        project, public = self.project, self.profile.secrets.public
        return ErrorMasker(
            lambda: [*code_and_file_names(project.directory, self.options, project.effective_variables), *public]
        )

    def _environment(self, scratch: Path) -> dict[str, str]:
        ours = {"TARGET_PATH": str(scratch / "target"), "LOG_PATH": str(scratch / "logs")}
        ours["LOG_LEVEL_FILE"] = "off" if self.dbt.is_v2 else "none"
        env: dict[str, str | None] = {**self.options.env, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
        for name, value in {**_NOT_FOR_US, **ours}.items():
            env |= {prefix + name: value for prefix in self.dbt.variable_prefixes if prefix + name in env}
        env |= {f"DBT_{name}": value for name, value in ours.items()}
        return {name: value for name, value in env.items() if value is not None}


@frozen
class _Attempt:
    """One start of dbt. It answers at least one query, or raises."""

    connection: Connection
    queries: Sequence[Query | ColumnsOf]
    # The numbers of each node's queries.
    batches: Sequence[Sequence[int]]
    answered: Callable[[int, Answer], None]
    # When each query that is under way began.
    _running: dict[int, float] = field(factory=dict)
    _finished: list[int] = field(factory=list)
    _other_output: list[str] = field(factory=list)

    def run(self, timeout: float | None) -> dict[int, str]:
        """The errors of the queries that failed."""
        connection = self.connection
        files = {f"tests/queries_{at}.sql": self._node(batch) for at, batch in enumerate(self.batches)}
        threads = connection.options.line.only(["--threads"])
        with connection.scratch_project(files) as folder:
            with connection.started(["test", *threads], folder, folder) as dbt:
                for line in dbt.lines():
                    self._read(line)
                    if timeout and self._gives_up(timeout):
                        return {}
            errors = self._errors(folder)
        if not (errors or self._finished):
            reason = connection.masked(error_in("".join(self._other_output)))
            raise QueryError(f"dbt could not query the warehouse: {reason}")
        return errors

    def _node(self, batch: Sequence[int]) -> str:
        pairs = ", ".join(f"[{number}, q{number}]" for number in batch)
        assignments = "".join(_assignment(f"q{number}", self.queries[number]) for number in batch)
        return f"{{{{ config(store_failures=false) }}}}{assignments}{{{{ dbt_ol_run([{pairs}]) }}}}"

    def _read(self, line: str) -> None:
        if not (mark := _MARK.search(line)):
            self._other_output.extend(filter(None, [line]))
            return
        number = int(mark[1])
        if not mark[2].startswith("["):
            self._running[number] = time.monotonic()
        elif self._running.pop(number, None):
            self._finished.append(number)
            self.answered(number, _answer(mark[2]))

    def _gives_up(self, timeout: float) -> bool:
        late = [number for number, began in self._running.items() if time.monotonic() - began > timeout]
        for number in late:
            self.answered(number, Answer(error=f"it took over {duration(timeout)}, and was cancelled"))
        return bool(late)

    def _errors(self, folder: Path) -> dict[int, str]:
        try:
            # They are masked below, where each one's SQL is at hand.
            results = read_results(folder / "target" / RUN_RESULTS, warehouse_for(None), AlreadyMasked()).nodes
        except ArtifactError:
            return {}
        by_name = {each.unique_id.split(".")[2]: each.message for each in results}
        return {
            number: self.connection.masked(by_name.get(f"queries_{at}") or "it failed", self.queries[number].sql)
            for at, batch in enumerate(self.batches)
            for number in batch
            if number in self._running
        }


def _answer(printed: str) -> Answer:
    try:
        (columns, rows), _ = json.JSONDecoder().raw_decode(printed)
    except ValueError:
        return Answer(error="dbt printed an answer that cannot be read")
    return Answer(tuple(columns), tuple(map(tuple, rows)))


def _assignment(name: str, query: Query | ColumnsOf) -> str:
    if isinstance(query, Query):
        if query.is_jinja:
            return f"{{% set {name} %}}{query.sql}{{% endset %}}"
        return f"{{% set {name} = {jinja_string(query.sql)} %}}"
    return f"{{% set {name} = fromjson({jinja_string(json.dumps(relation_arguments(query.relation)))}) %}}"


def relation_arguments(relation: Relation) -> dict[str, object]:
    """For dbt's `api.Relation.create`."""
    parts = {"database": relation.database or None, "schema": relation.schema, "identifier": relation.identifier}
    return {**parts, "quote_policy": quoting_of(relation)}


def jinja_string(text: str) -> str:
    """A Jinja string, with nothing in it that dbt could take for Jinja."""
    return re.sub("[{}]", lambda brace: f"\\u{ord(brace[0]):04x}", json.dumps(text, ensure_ascii=False))
