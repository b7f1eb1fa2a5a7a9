"""The words of a message. It is plain text, and the only link in it is ours."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from urllib.parse import quote, urlencode
from uuid import uuid4

from dbtol.catalog.alerts.causes import owners_of, subjects
from dbtol.catalog.alerts.layouts import Notification
from dbtol.catalog.alerts.records import FAILURE_KINDS, Cause, StoredIncident
from dbtol.catalog.alerts.suspects import suspects_of
from dbtol.catalog.anomalies.records import LAPSES_AFTER
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.queries.graphs import impact
from dbtol.wording import counted, listed

# Incidents that are told in full, and then those that are only named.
_DETAILED = 5
_NAMED = 15
_DETAIL_LENGTH = 500


def opening(
    view: EnvironmentView, incidents: Sequence[StoredIncident], occasion: str = "", thread: str | None = None
) -> Notification:
    """`occasion` says why they are told now, if they are not new."""
    paragraphs = _paragraphs(view, incidents, with_times=bool(occasion))
    nodes = [node for each in incidents for node in subjects(view, each.cause)]
    if incidents[1:] and (below := _below(view, nodes)):
        paragraphs.insert(0, f"{counted(len(incidents), 'cause')}. Below them: {below}")
    return Notification(
        title=_title(view, f"{occasion}: {_headline(incidents)}" if occasion else _headline(incidents)),
        body="\n\n".join(paragraphs),
        link=_link(view, incidents),
        type="failure" if any(each.cause.kind in FAILURE_KINDS for each in incidents) else "warning",
        thread=thread or uuid4().hex,
    )


def came_and_went(view: EnvironmentView, incidents: Sequence[StoredIncident]) -> Notification:
    """As a success, so that it pages nobody."""
    return Notification(
        title=_title(view, f"already resolved: {_headline(incidents)}"),
        body="\n\n".join(_paragraphs(view, incidents, with_times=True)),
        link=_link(view, incidents),
        type="success",
        thread=uuid4().hex,
    )


def recovery(
    view: EnvironmentView, incidents: Sequence[StoredIncident], standing: Iterable[Cause], still_open: int, thread: str
) -> Notification:
    """`standing` has every cause that remains, since a model that builds again may still fail a test."""
    paragraphs = [_lines([_ending(view, each.cause, each.ended_at or each.cause.at) for each in incidents])]
    recovered = {concern for each in incidents for concern in _concerns(view, each.cause)}
    # A job that runs again may still have models that fail.
    of_a_run = any(each.cause.kind == "run" for each in incidents)
    others = [
        f"But {each.headline}."
        for each in standing
        if (of_a_run and each.kind == "build") or not recovered.isdisjoint(_concerns(view, each))
    ]
    if others:
        paragraphs.append(_lines(others))
    if still_open:
        paragraphs.append(f"Still open from that message: {counted(still_open, 'incident')}.")
    names = listed((each.cause.name for each in incidents), len(incidents))
    return Notification(
        title=_title(view, f"{'partly resolved' if still_open else 'resolved'}: {names}"),
        body="\n\n".join(paragraphs),
        link=_link(view, incidents),
        type="info" if still_open else "success",
        thread=thread,
    )


def _concerns(view: EnvironmentView, cause: Cause) -> list[str]:
    """Its nodes, or else its job."""
    return (cause.unique_id and subjects(view, cause)) or [cause.name]


def _ending(view: EnvironmentView, cause: Cause, ended_at: datetime) -> str:
    if cause.unique_id and cause.unique_id not in view.defined:
        return f"{cause.name} is no longer in the project."
    if cause.unique_id and cause.kind in ("freshness", "warning") and _lost_its_check(view, cause.unique_id):
        return f"{cause.name} no longer has a freshness check, so it may still be late."
    if ended_at - cause.at >= LAPSES_AFTER and cause.kind == "schema":
        return f"The change to the columns of {cause.name} has stood for a week, and now counts as normal."
    if ended_at - cause.at >= LAPSES_AFTER and cause.kind == "values":
        return f"The values of {cause.name} are as before, now count as normal, or are no longer measured."
    if ended_at - cause.at >= LAPSES_AFTER and cause.kind in ("volume", "duration"):
        return f"The {cause.kind} of {cause.name} is as before, or has stayed at a level that now counts as normal."
    return f"Resolved: {cause.headline}. It began at {_moment(cause.at)}."


def _lost_its_check(view: EnvironmentView, unique_id: str) -> bool:
    last = view.states[unique_id].freshness
    return last is not None and last.status != "pass" and not view.defined[unique_id].checks_freshness


def _headline(incidents: Sequence[StoredIncident]) -> str:
    return incidents[0].cause.headline + (f", and {len(incidents) - 1:,} more" if incidents[1:] else "")


def _paragraphs(view: EnvironmentView, incidents: Sequence[StoredIncident], *, with_times: bool) -> list[str]:
    paragraphs = [_paragraph(view, each, with_times) for each in incidents[:_DETAILED]]
    if rest := incidents[_DETAILED:]:
        paragraphs.append(_lines([each.cause.headline for each in rest]))
    return paragraphs


def _paragraph(view: EnvironmentView, incident: StoredIncident, with_times: bool) -> str:
    cause = incident.cause
    lines, nodes = [cause.headline], subjects(view, cause)
    if nodes and cause.unique_id and cause.unique_id not in nodes:
        lines[0] += f" on {listed((view.nodes[each].label for each in nodes), len(nodes))}"
    if cause.detail:
        lines.append(_shortened(" ".join(cause.detail.split())))
    if with_times:
        end = f", and was over by {_moment(incident.ended_at)}" if incident.ended_at else ""
        lines.append(f"It began at {_moment(cause.at)}{end}.")
    if suspects := suspects_of(view, incident):
        lines.append(f"Suspect: {suspects[0].words}")
    if owners := owners_of(view, cause):
        lines.append(f"Owner: {listed(owners, len(owners))}")
    if incident.acknowledgement:
        lines.append(_shortened(f"Acknowledged by {incident.acknowledgement.words}"))
    # The detail of unusual values says what they reach, by column.
    if cause.kind not in ("duration", "values") and (below := _below(view, nodes)):
        lines.append(f"Below it: {below}")
    return "\n".join(lines)


def _below(view: EnvironmentView, unique_ids: Sequence[str]) -> str:
    found = impact(view, *unique_ids)
    count = len(found.exposures)
    exposures = f"{counted(count, 'exposure')} ({listed((each.name for each in found.exposures), count)})"
    parts = ((count, exposures), (found.models, counted(found.models, "model")))
    return " and ".join(words for amount, words in parts if amount)


def _lines(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _NAMED:,} more"] if lines[_NAMED:] else []
    return "\n".join([*lines[:_NAMED], *more])


def _shortened(text: str) -> str:
    return text if len(text) <= _DETAIL_LENGTH else f"{text[:_DETAIL_LENGTH]}..."


def _moment(at: datetime) -> str:
    return f"{at.astimezone(timezone.utc):%Y-%m-%d %H:%M} UTC"


def _title(view: EnvironmentView, text: str) -> str:
    return f"{view.environment.project} ({view.environment.name}): {text}"


def _link(view: EnvironmentView, incidents: Sequence[StoredIncident]) -> str | None:
    if not (address := view.database.settings.catalog_address):
        return None
    path = "/incidents" if incidents[1:] else f"/incidents/{incidents[0].id}"
    scope = urlencode({"project": view.environment.project, "environment": view.environment.name})
    return f"{address.rstrip('/')}{quote(path)}?{scope}"
