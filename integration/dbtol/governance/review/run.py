"""One review, from the project's files to its report."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from attrs import frozen

from dbtol.dbt.command_line import CommandLine
from dbtol.dbt.options import Options
from dbtol.dbt.queries import Connection
from dbtol.dbt.running import stopped_by_signals
from dbtol.errors import DbtOlError
from dbtol.governance import reports
from dbtol.governance.find_artifacts import Artifacts
from dbtol.governance.formats.report import Provenance, Report
from dbtol.governance.policy_file import read_policy
from dbtol.governance.review.base_commit import check_out, resolve_commit
from dbtol.governance.review.building import build
from dbtol.governance.review.checkout import Checkout, RefusedByDbt
from dbtol.governance.review.comparing import compare_tables
from dbtol.governance.review.incremental_runs import run_incrementally
from dbtol.governance.review.report import Findings, refusal_report, review_report
from dbtol.governance.review.samples import Sample, samples_of
from dbtol.messages import log
from dbtol.model import Project
from dbtol.runfolders.run_memory import trace_cache
from dbtol.settings import Settings


@frozen
class Request:
    # Production's manifest, its folder or its project, or an environment of the catalog.
    state: reports.AnyPath | Project
    base: str | None = None
    rules: Path | None = None
    # A selector for the models that the deploy will fully refresh.
    full_refresh: str = ""
    sample: int = 0


def connect(settings: Settings, flags: Mapping[str, object]) -> Connection:
    """`flags` are dbt's, by their names in Python."""
    words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items() if value is not None]
    if empty := [word for word in words if word.endswith("=")]:
        # An unset shell variable must not choose the profile's default.
        raise DbtOlError(f"{empty[0][:-1]} needs a value")
    return Connection.of(Options(settings=settings, line=CommandLine(words)))


def review(connection: Connection, request: Request, show: Callable[[Sample], None] | None = None) -> Report:
    """It sends no events and records no run."""
    connection.read_secrets()
    with stopped_by_signals(), connection.reusing_dbt(), connection.scratch_folder() as scratch:
        reviewer = _Review(connection, request, scratch)
        try:
            report = reviewer.report(show)
        except RefusedByDbt as error:
            report = refusal_report(error.message, connection.project)
    return report.plain(connection.profile.secrets.sql)


class _Review:
    def __init__(self, connection: Connection, request: Request, scratch: Path) -> None:
        self._connection, self._request, self._scratch = connection, request, scratch
        self._settings, self._directory = connection.options.settings, connection.project.directory
        self._policy = read_policy(request.rules, self._directory)
        self._production, self._stamp = reports.read_release(self._settings, request.state)
        if self._production.name != connection.project.name:
            raise DbtOlError(f"--state is of the project {self._production.name}, not of {connection.project.name}")
        self._base = None if request.base is None else resolve_commit(self._directory, request.base)

    def report(self, show: Callable[[Sample], None] | None) -> Report:
        connection, production = self._connection, self._production
        log.info("compiling the change for %s", connection.profile.target_name)
        checkout = Checkout(connection, self._directory, production, self._scratch)
        connection.read_secrets()  # dbt Core v2 has installed any missing packages by now.
        refreshed = reports.selected_for_refresh(checkout.parsed, self._request.full_refresh)
        before = self._compiled_base(self._base) if self._base else (production, self._stamp)
        change, error = _compiled(checkout)
        diff, gate = self._judged(before, change, checkout)
        affected = [row["unique_id"] for row in diff.rows("impact")]
        built = build(checkout, production, affected, is_behind=self._base is not None)
        if error:
            # Its Jinja may have asked for a table or a column that only the build has made.
            change, error = _compiled(checkout, built.tables)
            diff, gate = self._judged(before, change, checkout)
        with trace_cache(self._settings, production, change) as traces:
            compared = compare_tables(connection, change, production, built, traces)
        runs = run_incrementally(connection, checkout, production, built.tables, refreshed)
        if show and self._request.sample:
            releases = (production, change)
            for sample in samples_of(connection, compared.tables, releases, self._policy, self._request.sample):
                show(sample)
        return review_report(Findings(change, diff, gate, built, runs, compared, checkout.limits.hooks, error))

    def _compiled_base(self, commit: str) -> tuple[Project, Provenance]:
        log.info("compiling %s", self._request.base)
        directory = check_out(self._connection, commit, self._scratch)
        try:
            project, _ = _compiled(Checkout(self._connection, directory, self._production, self._scratch))
        except RefusedByDbt as error:
            raise DbtOlError(f"at --base, {error.message}") from error
        return project, Provenance(project.name, commit, project.invocation_id, project.generated_at)

    def _judged(self, before: tuple[Project, Provenance], change: Project, checkout: Checkout) -> tuple[Report, Report]:
        after, request = Artifacts(change, checkout.target_dir, self._directory, is_target=True), self._request
        diff = reports.diff_of(*before, after, self._settings, request.rules, request.full_refresh)
        return diff, reports.check_of(after, before[0], self._policy, self._settings)


def _compiled(checkout: Checkout, built: Collection[str] = ()) -> tuple[Project, str | None]:
    """If dbt cannot compile it, as it was parsed, with the error."""
    try:
        return checkout.compile(built), None
    except RefusedByDbt as error:
        return checkout.parsed, error.message
