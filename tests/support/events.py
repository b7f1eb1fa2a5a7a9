"""Looking things up in a list of events, and the rules that any such list must keep."""

import re
from collections import defaultdict
from datetime import datetime
from uuid import UUID

ENDS = ("COMPLETE", "FAIL", "ABORT")


def job_type(event):
    return event["job"]["facets"]["jobType"]["jobType"]


def node_of(event):
    return event["job"]["facets"].get("dbt_node", {}).get("unique_id", "")


def of_invocation(events):
    return [event for event in events if job_type(event) == "JOB"]


def run_of(events, name, kind=None):
    """The events of the one run whose node has an id that ends in `name`. A table's test job needs `kind="TEST"`."""
    found = [
        event
        for event in events
        if re.search(rf"\.{name}(\.[0-9a-f]{{10}})?$", node_of(event))
        and (job_type(event) == kind if kind else job_type(event) != "TEST" or "test." in node_of(event))
    ]
    assert len({event["run"]["runId"] for event in found}) == 1, [event["job"]["name"] for event in found]
    return found


def end_of(events, name, kind=None):
    *_, last = run_of(events, name, kind)
    assert last["eventType"] in ENDS
    return last


def names(datasets):
    return sorted(dataset["name"] for dataset in datasets)


def assertions(events):
    return {
        assertion["name"]: assertion | {"on": dataset["name"]}
        for event in events
        for dataset in event["inputs"]
        for assertion in dataset.get("inputFacets", {}).get("dataQualityAssertions", {}).get("assertions", [])
    }


def statistics(event):
    found = event["outputs"][0].get("outputFacets", {}).get("outputStatistics")
    return found and {key: value for key, value in found.items() if not key.startswith("_")}


def column_sources(event):
    fields = event["outputs"][0]["facets"]["columnLineage"]["fields"]
    return {column: sorted(f"{f['name']}.{f['field']}" for f in how["inputFields"]) for column, how in fields.items()}


def lineage_of(events):
    """All that a replay must repeat."""

    # dbt Core v2 may skip a node before its other parents have begun, so what is known of their columns is chance.
    aborted = {event["run"]["runId"] for event in events if event["eventType"] == "ABORT"}

    def dataset(each, event):
        return (
            each["namespace"],
            each["name"],
            each["facets"] | ({"schema": 0} if event["run"]["runId"] in aborted else {}),
        )

    return {
        (event["run"]["runId"], event["eventType"]): (
            event["job"],
            event["run"]["facets"].get("parent"),
            [dataset(each, event) for each in event["inputs"]],
            [dataset(each, event) for each in event["outputs"]],
        )
        for event in events
    }


def assert_whole_and_in_order(events):
    """Each run starts once and ends once, inside its parent, by arrival and by time."""
    runs = defaultdict(list)
    for place, event in enumerate(events):
        runs[event["run"]["runId"]].append((place, datetime.fromisoformat(event["eventTime"]), event))
    assert runs
    for run_id, seen in runs.items():
        assert UUID(run_id).version == 7
        assert [event["eventType"] in ENDS for *_, event in seen] == [False, True], seen[0][2]["job"]["name"]
        start, end = seen
        assert start[1] <= end[1]
        if job_type(start[2]) != "JOB":
            parent_start, parent_end = runs[start[2]["run"]["facets"]["parent"]["run"]["runId"]]
            assert parent_start[0] < start[0] and end[0] < parent_end[0]
            assert job_type(start[2]) == "SQL" or (parent_start[1] <= start[1] and end[1] <= parent_end[1])
