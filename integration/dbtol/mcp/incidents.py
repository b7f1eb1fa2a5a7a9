"""The tool for incidents."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from dbtol.catalog.alerts.incidents import catch_up, is_watched
from dbtol.catalog.alerts.outages import outages
from dbtol.catalog.alerts.queries import Incident, IncidentRun, describe_incident, list_incidents
from dbtol.catalog.alerts.records import Suspect
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.mcp.answers import brief, entry_line, moment, parts, section
from dbtol.wording import counted

_RAISE_LIMIT = "Raise `limit`."


def incidents(
    view: EnvironmentView,
    incident: Annotated[int, Field(ge=0, description="An incident's number, for its details.")] = 0,
    limit: Annotated[int, Field(ge=1, le=200, description="The most lines in each list.")] = 10,
) -> Iterator[str]:
    """The open incidents, with who has acknowledged or muted each.

    With `incident`: what changed upstream just before it began, the likeliest cause first, and its timeline.
    """
    catch_up(view)
    if incident:
        yield from _details(view, incident, limit)
        return
    yield from (each.words for each in outages(view.database, view.environment.project))
    found = list_incidents(view, with_ended=False, limit=None)
    yield from section("open incidents", found, incident_line, limit, _RAISE_LIMIT)
    if not found:
        yield "No incident is open." if is_watched(view) else "Incidents are not recorded here. Use `health`."


def incident_line(incident: Incident) -> str:
    since = f"since {moment(incident.started_at)}"
    return parts(f"incident {incident.id}", incident.state, incident.cause.headline, since, brief(incident.handling))


def _details(view: EnvironmentView, incident_id: int, limit: int) -> Iterator[str]:
    def suspect_line(suspect: Suspect) -> str:
        return "\n".join(filter(None, (parts(suspect.words, moment(suspect.at)), suspect.diff)))

    def run_line(run: IncidentRun) -> str:
        return parts(run.invocation_id, run.job, run.status.value, moment(run.at))

    found = describe_incident(view, incident_id)
    yield incident_line(found.incident)
    yield parts(found.incident.cause.unique_id, brief(found.incident.cause.detail, 1000), *found.incident.owners)
    yield from section("suspects, not verdicts", found.suspects, suspect_line, limit, _RAISE_LIMIT)
    if not found.suspects:
        yield found.no_suspects
    yield f"it reaches {counted(found.impact.models, 'model')}"
    yield from section("exposures", found.impact.exposures, entry_line, limit, _RAISE_LIMIT)
    yield from section("timeline", found.timeline, lambda each: parts(moment(each.at), each.words), limit, _RAISE_LIMIT)
    yield from section("runs", found.runs, run_line, limit, _RAISE_LIMIT)
