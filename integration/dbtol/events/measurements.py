"""The events of `dbt-ol measure`: a run for each table, which has the table as its input."""

from collections.abc import Iterator

from msgspec.structs import replace

from dbtol.events.datasets import Datasets
from dbtol.events.envelope import Envelope, Event
from dbtol.events.facets import Json, error_facet, facet, present
from dbtol.events.job_names import measure_job_name
from dbtol.lineage import Tracer
from dbtol.model import Invocation, Outcome, Project, Table
from dbtol.model.measurement import Measurement
from dbtol.secrets import Secrets
from dbtol.settings import Settings

_END_TYPES = {Outcome.SUCCESS: "COMPLETE", Outcome.ABORTED: "ABORT"}


def measurement_events(
    invocation: Invocation, project: Project, secrets: Secrets, settings: Settings, tracer: Tracer
) -> Iterator[Event]:
    job, location = invocation.job, invocation.location
    assert job is not None and location is not None
    # After a build, dbt's id is the build's, whose events had other types for the same columns.
    envelope = Envelope(replace(invocation, invocation_id=invocation.run_id), job, secrets, settings.disabled_facets)
    datasets = Datasets(project, location, tracer, secrets, lowercase=settings.lowercase_datasets)
    ended_at = invocation.ended_at or invocation.started_at
    yield envelope.invocation_event("START", invocation.started_at, {})
    told = set()
    for unique_id, measured in project.measurements.items():
        table = Table(measured.relation, unique_id)
        # A seed and a source may stand for one table.
        if datasets.name(table) in told:
            continue
        told.add(datasets.name(table))
        run = envelope.child(unique_id, measure_job_name(job, project.nodes[unique_id]))
        yield envelope.child_event("START", measured.at, run, "MEASURE", {"inputs": [datasets.describe(table)]})
        dataset = datasets.describe(table)
        if metrics := _metrics(measured, table, datasets):
            dataset["inputFacets"] = metrics
            dataset["facets"] |= metrics  # where Marquez looks
        content = {"inputs": [dataset], "run": error_facet(measured.error) if measured.error else {}}
        yield envelope.child_event("FAIL" if measured.error else "COMPLETE", ended_at, run, "MEASURE", content)
    end_type = _END_TYPES.get(invocation.outcome or Outcome.ERROR, "FAIL")
    yield envelope.invocation_event(end_type, ended_at, error_facet(invocation.error) if invocation.error else {})


def _metrics(measured: Measurement, table: Table, datasets: Datasets) -> Json:
    """The specification has `rowCount` as the rows evaluated, and only numbers for `max`."""
    if measured.rows_read is None and measured.rows is None:
        return {}
    columns = {
        datasets.column_name(table, each.name): present(
            nullCount=each.nulls,
            distinctCount=each.distinct,
            count=measured.values_in(each),
            sum=each.sum,
            max=each.newest and each.newest.timestamp(),
        )
        for each in measured.columns
        if each.nulls is not None
    }
    rows = measured.rows if measured.rows_read is None else measured.rows_read
    return facet("dataQualityMetrics", rowCount=rows, bytes=measured.size_bytes, columnMetrics=columns)
