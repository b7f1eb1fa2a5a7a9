"""Sends an event that the backend finds too large in a smaller form."""

import orjson

from dbtol.delivery.transports.destinations import Destination
from dbtol.delivery.transports.errors import TooLargeError
from dbtol.events.facets import facet, facet_maps

# Consumers place a run by these.
_ESSENTIAL = frozenset({"parent", "jobType", "dbt_run", "dbt_node", "dbt_omitted", "dbt_result", "processing_engine"})
# We are not told the limit, so each try must be a good deal smaller.
_REDUCE_TO = 0.75


async def send_reducing_size(destination: Destination, body: bytes) -> bytes:
    """Returns the form that the backend took."""
    attempt = body
    while True:
        try:
            await destination.sender.send(attempt)
        except TooLargeError:
            if (smaller := without_largest_facets(attempt)) is None:
                raise
            attempt = smaller
        else:
            if attempt is not body:
                destination.warn_once("an event was too large for %s, so it was sent without its largest facets")
            return attempt


def without_largest_facets(body: bytes) -> bytes | None:
    """`dbt_omitted` names them. None if it has no optional facet left."""
    event = orjson.loads(body)
    optional = [
        (len(orjson.dumps(content)), owner, name, facets)
        for owner, facets in facet_maps(event)
        for name, content in facets.items()
        if name not in _ESSENTIAL
    ]
    if not optional:
        return None
    run_facets = event["run"].setdefault("facets", {})
    omitted = run_facets.get("dbt_omitted", {}).get("facets", [])
    size = len(body)
    for facet_size, owner, name, facets in sorted(optional, key=lambda each: -each[0]):
        del facets[name]
        omitted.append(f"{owner}:{name}")
        size -= facet_size
        if size <= len(body) * _REDUCE_TO:
            break
    run_facets |= facet("dbt_omitted", facets=omitted)
    return orjson.dumps(event)
