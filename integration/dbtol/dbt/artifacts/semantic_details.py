"""What decides a measure's or a metric's values beside its formula, in words."""

from collections.abc import Iterator
from typing import Any

from dbtol.dbt.artifacts.manifest_schema import ManifestPart


class _Window(ManifestPart):
    count: Any = None
    granularity: Any = None

    def __str__(self) -> str:
        return f"{self.count} {self.granularity}"


class _Percentile(ManifestPart):
    percentile: Any = None
    use_discrete_percentile: bool | None = None
    use_approximate_percentile: bool | None = None


class _NonAdditive(ManifestPart):
    name: str = ""
    window_choice: str | None = None
    window_groupings: list[str] | None = None


class Aggregated(ManifestPart):
    agg_params: _Percentile | None = None
    non_additive_dimension: _NonAdditive | None = None

    def details(self) -> Iterator[str]:
        if (given := self.agg_params) and given.percentile is not None:
            ways = {"approximate": given.use_approximate_percentile, "discrete": given.use_discrete_percentile}
            yield " ".join([*(way for way, is_used in ways.items() if is_used), f"percentile {given.percentile}"])
        if dimension := self.non_additive_dimension:
            groups = f" for each {', '.join(dimension.window_groupings)}" if dimension.window_groupings else ""
            yield f"not additive over {dimension.name}: takes its {dimension.window_choice or 'min'}{groups}"


class Shifted(ManifestPart):
    name: str = ""
    alias: str | None = None
    offset_window: _Window | str | None = None
    offset_to_grain: str | None = None
    fill_nulls_with: Any = None

    def details(self) -> Iterator[str]:
        offsets = [f"offset by {self.offset_window}"] if self.offset_window else []
        offsets += [f"at the start of the {self.offset_to_grain}"] if self.offset_to_grain else []
        if offsets or self.alias not in (None, self.name):
            yield " ".join([f"{self.alias} is" if self.alias else "takes", self.name, *offsets])
        if self.fill_nulls_with is not None:
            yield f"{self.name} is {self.fill_nulls_with} where it has no value"


class Windowed(ManifestPart):
    """A cumulative metric's parameters, or a conversion metric's."""

    window: _Window | str | None = None
    grain_to_date: str | None = None
    period_agg: str | None = None
    entity: str | None = None
    calculation: str | None = None

    def details(self) -> Iterator[str]:
        if self.window:
            yield f"over a window of {self.window}"
        if self.grain_to_date:
            yield f"from the start of each {self.grain_to_date}"
        if self.period_agg:
            yield f"a longer period takes the {self.period_agg} value"
        if self.entity:
            yield f"{self.calculation or 'conversion_rate'} for each {self.entity}"
