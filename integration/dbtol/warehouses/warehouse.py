"""All that differs from one adapter to the next."""

from collections.abc import Callable, Mapping
from typing import Any

from attrs import field, frozen

from dbtol.model import Usage
from dbtol.warehouses.billing import Billing
from dbtol.warehouses.comparing import Comparing
from dbtol.warehouses.dialects import DialectRules
from dbtol.warehouses.namespaces import Namespace, Target, generic
from dbtol.warehouses.row_counts import RowCounts, count
from dbtol.warehouses.scans import Scans

_NO_USAGE = Usage()


@frozen
class Warehouse:
    sql: DialectRules
    namespace: Namespace = generic
    # openlineage-dbt's namespace, where that can differ.
    upstream_namespace: Namespace | None = None
    attached: Callable[[Target], dict[str, str]] | None = None
    glue_namespace: Callable[[Target], str | None] | None = None
    # The parts of a dataset's name that are not quoted are in upper case.
    folds_up: bool = False
    # Tables are named `table/schema/name`.
    glue_names: bool = False
    # A schema name that stands for "none".
    placeholder_schema: str | None = None
    # Formatted with the adapter's response; the first whose keys are all there counts.
    query_id_forms: tuple[str, ...] = ("{query_id}",)
    # The namespace of every target, so that a run needs no profile to be named.
    constant_namespace: str | None = None
    # The catalog that is there by default, spelt as Airflow spells it. The warehouse takes it in any case.
    default_catalog: str | None = None
    # The materializations that dbt only refreshes, whatever has become of their SQL, until a full refresh.
    keeps_query: tuple[str, ...] = ("materialized_view",)
    # The `code` of an adapter's response to a statement that creates a table or a materialized view.
    creation_codes: tuple[str, ...] = ()
    # dbt drops a replaced table with CASCADE, which takes the views over it along.
    drops_dependent_views: bool = False
    # An incremental model's `merge_with_schema_evolution` adds its new columns.
    has_schema_evolution: bool = False
    # A seed's table is created anew by each build, and not just emptied and filled.
    replaces_seeds: bool = False
    # The configs that name columns by which a table is stored. An adapter ignores those of the others.
    layout_config: tuple[str, ...] = ("partition_by", "indexes")
    counts: RowCounts = field(factory=RowCounts)
    billing: Billing = field(factory=Billing)
    scans: Scans = field(factory=Scans)
    comparing: Comparing = field(factory=Comparing)

    @property
    def has_naming_rule(self) -> bool:
        return self.namespace is not generic

    def usage(self, response: Mapping[str, Any], *, is_v2: bool = False) -> Usage:
        """Read an `adapter_response`."""
        if len(response) < 2 and "rows_affected" not in response:
            return _NO_USAGE
        rows, may_be_no_rows = self.counts.read(response, is_v2=is_v2)
        return Usage(
            rows=rows,
            may_be_no_rows=may_be_no_rows,
            # dbt Core v2 may give the response to any of a node's statements.
            has_created=not is_v2 and response.get("code") in self.creation_codes,
            bytes_read=count(response.get("bytes_processed", response.get("data_scanned_in_bytes"))),
            bytes_billed=count(response.get("bytes_billed")),
            slot_ms=count(response.get("slot_ms")),
            query_id=self._query_id(response),
        )

    def _query_id(self, response: Mapping[str, Any]) -> str | None:
        given = {key: value for key, value in response.items() if value and value != "N/A"}
        for form in self.query_id_forms:
            try:
                return form.format_map(given)
            except KeyError:
                continue
        return None
