"""A semantic model, metric or saved query of the manifest, as a SemanticDefinition."""

from typing import Any, Literal

from msgspec.structs import replace

from dbtol.dbt.artifacts.manifest_schema import ManifestPart
from dbtol.dbt.artifacts.semantic_details import Aggregated, Shifted, Windowed
from dbtol.model import SemanticDefinition, SemanticElement


class _Where(ManifestPart):
    where_sql_template: str


class _Filter(ManifestPart):
    where_filters: list[_Where] | None = None


class _Element(Aggregated):
    name: str = ""
    label: str | None = None
    # YAML makes a number of `expr: 1`.
    expr: Any = None
    type: str | None = None
    agg: str | None = None
    description: str | None = None


class _Input(Shifted):
    filter: _Filter | None = None


class _Aggregation(Aggregated):
    agg: str | None = None
    expr: Any = None


class _MetricParameters(Windowed):
    cumulative_type_params: Windowed | None = None
    conversion_type_params: Windowed | None = None
    measure: _Input | None = None
    input_measures: list[_Input] | None = None
    numerator: _Input | None = None
    denominator: _Input | None = None
    metrics: list[_Input] | None = None
    expr: Any = None
    # In the newer YAML a simple metric has no measure. dbt makes one of the metric's name.
    metric_aggregation_params: _Aggregation | None = None


class _QueryParameters(ManifestPart):
    group_by: list[str] | None = None
    where: _Filter | None = None


class RawSemanticNode(ManifestPart):
    name: str = ""
    label: str | None = None
    entities: list[_Element] | None = None
    dimensions: list[_Element | str] | None = None
    measures: list[_Element] | None = None
    type: str | None = None
    type_params: _MetricParameters | None = None
    filter: _Filter | None = None
    query_params: _QueryParameters | None = None


def to_semantic_definition(raw: RawSemanticNode) -> SemanticDefinition:
    return replace(_definition(raw), label=raw.label or "")


def _definition(raw: RawSemanticNode) -> SemanticDefinition:
    if query := raw.query_params:
        return SemanticDefinition(filters=_templates([query.where]), group_by=tuple(query.group_by or ()))
    if raw.type_params:
        return _metric(raw, raw.type_params)
    # Before dbt 1.6, a metric listed columns of its model as `dimensions`.
    dimensions = [each for each in raw.dimensions or () if isinstance(each, _Element)]
    elements = [_element("entity", each) for each in raw.entities or ()]
    elements += [_element("dimension", each) for each in dimensions]
    elements += [_element("measure", each) for each in raw.measures or ()]
    return SemanticDefinition(elements=tuple(elements), type=raw.type)


def _element(role: Literal["entity", "dimension", "measure"], raw: _Element) -> SemanticElement:
    return SemanticElement(
        role=role,
        name=raw.name,
        expression=raw.name if raw.expr is None else str(raw.expr).strip(),
        type=raw.agg or raw.type or "",
        description=raw.description or "",
        label=raw.label or "",
        details=tuple(raw.details()),
    )


def _metric(raw: RawSemanticNode, parameters: _MetricParameters) -> SemanticDefinition:
    measures = [each for each in [parameters.measure, *(parameters.input_measures or ())] if each]
    metrics = [each for each in [parameters.numerator, parameters.denominator, *(parameters.metrics or ())] if each]
    names = [each.name for each in measures]
    if aggregation := parameters.metric_aggregation_params:
        names.append(raw.name)
        formula = f"{aggregation.agg}({aggregation.expr or parameters.expr or raw.name})"
    elif parameters.numerator and parameters.denominator:
        formula = f"{parameters.numerator.name} / {parameters.denominator.name}"
    elif parameters.metrics and parameters.expr:
        formula = str(parameters.expr).strip()
    else:
        formula = ", ".join(dict.fromkeys(names))
    parts = [parameters, parameters.cumulative_type_params, parameters.conversion_type_params, aggregation]
    details = (words for part in [*parts, *measures, *metrics] if part for words in part.details())
    return SemanticDefinition(
        type=raw.type,
        details=tuple(dict.fromkeys(details)),
        formula=formula or None,
        measures=tuple(dict.fromkeys(names)),
        filters=_templates([raw.filter] + [each.filter for each in measures + metrics]),
    )


def _templates(filters: list[_Filter | None]) -> tuple[str, ...]:
    templates = (where.where_sql_template.strip() for each in filters if each for where in each.where_filters or ())
    return tuple(dict.fromkeys(templates))
