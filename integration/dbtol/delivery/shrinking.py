"""A smaller form of an event that the backend found too large."""

import orjson

from dbtol.events.facets import facet, facet_maps

# Consumers place a run by these.
_ESSENTIAL = frozenset({"parent", "jobType", "dbt_run", "dbt_node", "dbt_omitted", "dbt_result", "processing_engine"})
# We are not told the limit, so each try must be a good deal smaller.
_SHRINK_TO = 0.75


def shrunk(body: bytes) -> bytes | None:
    """Without its largest optional facets, which `dbt_omitted` names. None if it has none left."""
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
        if size <= len(body) * _SHRINK_TO:
            break
    run_facets |= facet("dbt_omitted", facets=omitted)
    return orjson.dumps(event)
