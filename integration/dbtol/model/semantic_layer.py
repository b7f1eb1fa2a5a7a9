"""What semantic models, metrics and saved queries define."""

from typing import Literal

from msgspec import Struct


class SemanticElement(Struct, frozen=True):
    """An entity, a dimension or a measure of a semantic model."""

    role: Literal["entity", "dimension", "measure"]
    name: str
    # SQL over the columns of the semantic model's dbt model.
    expression: str
    # `primary`, `categorical` and so on. For a measure, its aggregation.
    type: str
    description: str = ""
    label: str = ""
    # What else decides its values, in words, such as `percentile 0.95`.
    details: tuple[str, ...] = ()


class SemanticDefinition(Struct, frozen=True):
    # Of a semantic model.
    elements: tuple[SemanticElement, ...] = ()
    # Of a metric: `simple`, `ratio` and so on, and how it is computed from its measures or metrics.
    type: str | None = None
    formula: str | None = None
    measures: tuple[str, ...] = ()
    # Of a metric or a saved query, as written, such as `{{ Dimension('order__status') }} = 'paid'`.
    filters: tuple[str, ...] = ()
    # Of a saved query.
    group_by: tuple[str, ...] = ()
    # None in what an earlier release stored, which had neither labels nor details.
    label: str | None = None
    # Of a metric: its windows, offsets and the like, in words.
    details: tuple[str, ...] = ()
