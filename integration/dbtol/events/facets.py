"""Facets are plain dicts, which cost a tenth of the client's classes to build and write."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import orjson

from dbtol import __version__
from dbtol.secrets import Secrets

Json = dict[str, Any]

PRODUCER = f"urn:dbt-ol:{__version__}"
# DataHub names a parent's orchestrator by the last segment of a URL of this form, and answers 500 to other forms.
PARENT_PRODUCER = "https://github.com/OpenLineage/OpenLineage/tree/main/integration/dbt"
RUN_EVENT_SCHEMA = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent"


def _standard(name: str, version: str) -> str:
    return f"https://openlineage.io/spec/facets/{version}/{name}.json#/$defs/{name}"


def _ours(name: str) -> str:
    """The `$id` of schemas/{name}.json."""
    return f"urn:dbt-ol:facets:1-0-0:{name}"


SCHEMAS = {
    "columnLineage": _standard("ColumnLineageDatasetFacet", "1-2-0"),
    "dataQualityAssertions": _standard("DataQualityAssertionsDatasetFacet", "1-2-0"),
    "dataQualityMetrics": _standard("DataQualityMetricsInputDatasetFacet", "1-0-3"),
    "dataSource": _standard("DatasourceDatasetFacet", "1-0-1"),
    "datasetTags": _standard("TagsDatasetFacet", "1-0-0"),
    "documentation": _standard("DocumentationDatasetFacet", "1-1-0"),
    "errorMessage": _standard("ErrorMessageRunFacet", "1-0-1"),
    "externalQuery": _standard("ExternalQueryRunFacet", "1-0-2"),
    "extractionError": _standard("ExtractionErrorRunFacet", "1-1-2"),
    "jobType": _standard("JobTypeJobFacet", "2-0-4"),
    "outputStatistics": _standard("OutputStatisticsOutputDatasetFacet", "1-0-2"),
    "ownership": _standard("OwnershipDatasetFacet", "1-0-1"),
    "parent": _standard("ParentRunFacet", "1-2-0"),
    "processing_engine": _standard("ProcessingEngineRunFacet", "1-1-1"),
    "runTags": _standard("TagsRunFacet", "1-0-0"),
    "schema": _standard("SchemaDatasetFacet", "1-2-0"),
    "sql": _standard("SQLJobFacet", "1-1-0"),
    "symlinks": _standard("SymlinksDatasetFacet", "1-0-1"),
    "test": _standard("TestRunFacet", "1-0-2"),
} | {
    name: _ours(name)
    for name in ("dbt_exposures", "dbt_model", "dbt_node", "dbt_omitted", "dbt_result", "dbt_run", "dbt_version")
}


def facet(kind: str, /, **fields: Any) -> Json:
    """A map of one facet, to be joined with `|`."""
    if None in fields.values():
        fields = present(**fields)
    return {"tags" if kind.endswith("Tags") else kind: {"_producer": PRODUCER, "_schemaURL": SCHEMAS[kind], **fields}}


def written(facets: Json) -> Json:
    """The facets as ready JSON, for those that many events repeat."""
    # orjson's own buffer is several times the size of what it holds, so keep a copy.
    return {name: orjson.Fragment(bytes(memoryview(orjson.dumps(content)))) for name, content in facets.items()}


def present(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def error_facet(message: str) -> Json:
    return facet("errorMessage", message=message, programmingLanguage="sql")


def tag_list(tags: Collection[str], meta: Mapping[str, Any], secrets: Secrets, **more: str) -> list[Json]:
    def text(value: Any) -> str:
        return secrets.text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))

    return [{"key": tag, "value": "true", "source": "DBT", **more} for tag in tags] + [
        {"key": key, "value": text(value), "source": "DBT_META", **more} for key, value in meta.items()
    ]


def facet_maps(event: Json) -> list[tuple[str, Json]]:
    """Each map of facets in an event, with what it belongs to."""
    holders = [("run", event["run"]), ("job", event["job"])]
    holders += [(dataset["name"], dataset) for side in ("inputs", "outputs") for dataset in event.get(side) or ()]
    keys = ("facets", "inputFacets", "outputFacets")
    return [(owner, holder[key]) for owner, holder in holders for key in keys if holder.get(key)]
