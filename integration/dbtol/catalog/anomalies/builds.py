"""Adds a run's row counts and build times to each node's history, and judges them against it."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from attrs import frozen

from dbtol.catalog.anomalies import records
from dbtol.catalog.anomalies.forecast import Limits
from dbtol.catalog.anomalies.records import FILTER_SERIES, LAPSES_AFTER, SERIES, TABLE_SERIES, Anomaly, AnomalyKind
from dbtol.catalog.anomalies.series import Series
from dbtol.catalog.anomalies.tuning import DEFAULT_DURATION, DEFAULT_VOLUME, Tuning, tuning_of, warn_of_unread_settings
from dbtol.catalog.ingest.node_records import NodeRecords
from dbtol.catalog.ingest.run_history import executed
from dbtol.lineage.tables.standing_tables import is_refreshed
from dbtol.model import Kind, Project, Run, Status
from dbtol.model.project import BUILT_KINDS
from dbtol.warehouses import warehouse_for


@frozen
class _Measurement:
    node_id: int
    kind: AnomalyKind
    series: str
    at: datetime
    amount: float
    limits: Limits | None
    is_increment: bool = False
    # The adapter says the same when it has no count, so it stands only where the model has had real ones.
    is_doubtful: bool = False


def judge_run(nodes: NodeRecords, run: Run) -> None:
    """After the run's nodes are saved. A run that comes again changes nothing, and a late one only adds history."""
    if (project := run.project) is None:
        return
    warn_of_unread_settings(project.nodes.values())
    connection = nodes.connection
    measurements = [*_of_builds(nodes, run, project), *_of_tables(nodes, project)]
    histories = SERIES.read(connection, {each.node_id for each in measurements})
    current = defaultdict(list)
    for node_id, anomaly in records.read_current(connection, nodes.environment_id):
        current[node_id].append(anomaly)
    found, ended = [], list(_silenced(nodes, project, current))
    for each in measurements:
        history = histories.setdefault(each.node_id, {})
        if each.is_doubtful and each.series not in history:
            continue
        series = history.get(each.series) or history.setdefault(each.series, Series())
        second = int(each.at.timestamp())
        verdict = series.add(second, each.amount, each.limits, is_increment=each.is_increment)
        if verdict is None:
            continue
        if each.node_id in current:
            ended += [(each.node_id, held) for held in current[each.node_id] if _replaces(each, held)]
        if verdict.expected is not None and verdict.since is not None:
            anomaly = Anomaly(
                kind=each.kind,
                series=each.series,
                at=each.at,
                since=each.at - timedelta(seconds=second - verdict.since),
                amount=each.amount,
                expected=verdict.expected,
                usual_at=series.last_before(verdict.since) if each.series in (TABLE_SERIES, FILTER_SERIES) else None,
            )
            found.append((each.node_id, anomaly))
    SERIES.write(connection, histories)
    records.end(connection, ended)
    records.store(connection, nodes.environment_id, found, current=True)


def _replaces(measurement: _Measurement, held: Anomaly) -> bool:
    """A normal increment does not show that a table which a full build left short is whole again."""
    if measurement.series == held.series:
        return True
    if measurement.kind == held.kind == "duration":
        return measurement.at > held.at
    return measurement.at - held.at > LAPSES_AFTER


def _silenced(nodes: NodeRecords, project: Project, current: dict[int, list[Anomaly]]) -> Iterator[tuple[int, Anomaly]]:
    for unique_id, record in nodes.records.items() if current else ():
        if record.id in current and unique_id in project.nodes:
            tuning = tuning_of(project.nodes[unique_id])
            yield from ((record.id, each) for each in current[record.id] if getattr(tuning, each.kind) is False)


def _of_builds(nodes: NodeRecords, run: Run, project: Project) -> Iterator[_Measurement]:
    # dbt Core v1 and v2 count rows in their own ways.
    engine = (run.invocation.dbt_version or project.dbt_version or "").partition(".")[0]
    counts = warehouse_for(project.adapter).counts
    for result in executed(run):
        node, record = project.nodes.get(result.unique_id), nodes.records.get(result.unique_id)
        if node is None or record is None or node.kind not in BUILT_KINDS or result.status is not Status.SUCCESS:
            continue
        if run.invocation.row_limit_on(result):
            continue
        tuning, at = tuning_of(node), result.ended_at
        is_increment = node.materialized == "incremental" and not is_refreshed(node, run.invocation.full_refresh)
        build = "increment" if is_increment else "full"
        seconds = max((at - result.started_at).total_seconds(), 0)
        slowness = DEFAULT_DURATION if tuning.duration is True else tuning.duration
        limits = slowness.limits(seconds) if slowness else None
        yield _Measurement(record.id, "duration", f"duration {node.materialized} {build}", at, seconds, limits)
        # A snapshot writes only the rows that changed.
        if node.kind is Kind.SNAPSHOT or not counts.are_given_for(node):
            continue
        rows, is_doubtful = result.usage.rows, result.usage.may_be_no_rows
        if is_doubtful or rows is not None:
            series, limits = f"volume {build} v{engine}", _volume_limits(tuning, is_increment=is_increment)
            yield _Measurement(record.id, "volume", series, at, rows or 0, limits, is_increment, is_doubtful)


def _of_tables(nodes: NodeRecords, project: Project) -> Iterator[_Measurement]:
    for unique_id, measured in project.measurements.items():
        if (node := project.nodes.get(unique_id)) and (record := nodes.records.get(unique_id)):
            limits = _volume_limits(tuning_of(node), is_increment=False)
            counts = {TABLE_SERIES: measured.rows, FILTER_SERIES: measured.rows_read if measured.is_filtered else None}
            for series, rows in counts.items():
                if rows is not None:
                    yield _Measurement(record.id, "volume", series, measured.at, rows, limits)
    has_counts = warehouse_for(project.adapter).counts.in_catalog and not project.measurements
    for unique_id, facts in project.tables.items() if has_counts else ():
        node, record = project.nodes.get(unique_id), nodes.records.get(unique_id)
        # Otherwise the catalog.json is an older one, or another target's.
        if node and record and record.digests.facts_at == facts.seen_at and facts.rows is not None:
            limits = _volume_limits(tuning_of(node), is_increment=False)
            yield _Measurement(record.id, "volume", TABLE_SERIES, facts.seen_at, facts.rows, limits)


def _volume_limits(tuning: Tuning, *, is_increment: bool) -> Limits | None:
    volume = DEFAULT_VOLUME if tuning.volume is True else tuning.volume
    return volume.limits(is_increment=is_increment) if volume else None
