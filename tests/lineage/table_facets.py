"""What a run's events say of each table."""


def final_outputs(events):
    """By table, its facets in the event that ended its build."""
    ended = (event for event in events if event["eventType"] != "START")
    return {output["name"].rpartition(".")[2]: output["facets"] for event in ended for output in event["outputs"]}


def lineage_of(events):
    return {
        name: facets["columnLineage"] for name, facets in final_outputs(events).items() if "columnLineage" in facets
    }
