"""dbt-ol runs dbt and sends OpenLineage events. This is its Python API; each part is imported on first use."""

__version__ = "0.3.0"

# Not imported from `typing`, which would slow down every command.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from dbtol.api.catalog import CatalogClient, open_catalog
    from dbtol.api.column_lineage import trace_columns
    from dbtol.api.diff import diff
    from dbtol.api.measure import measure
    from dbtol.api.review import review
    from dbtol.api.runs import run, send_events
    from dbtol.api.unused import unused
    from dbtol.delivery.results import SendResult
    from dbtol.errors import DbtOlError
    from dbtol.governance.formats.report import Report
    from dbtol.governance.reports import audit_pii, check, cross_team_refs
    from dbtol.lineage.graph.node_lineage import NodeLineage
    from dbtol.measuring.result import MeasureResult
    from dbtol.wrapper.run_result import RunResult

_MODULES = {
    "CatalogClient": "dbtol.api.catalog",
    "DbtOlError": "dbtol.errors",
    "MeasureResult": "dbtol.measuring.result",
    "NodeLineage": "dbtol.lineage.graph.node_lineage",
    "Report": "dbtol.governance.formats.report",
    "RunResult": "dbtol.wrapper.run_result",
    "SendResult": "dbtol.delivery.results",
    "audit_pii": "dbtol.governance.reports",
    "check": "dbtol.governance.reports",
    "cross_team_refs": "dbtol.governance.reports",
    "diff": "dbtol.api.diff",
    "measure": "dbtol.api.measure",
    "open_catalog": "dbtol.api.catalog",
    "review": "dbtol.api.review",
    "run": "dbtol.api.runs",
    "send_events": "dbtol.api.runs",
    "trace_columns": "dbtol.api.column_lineage",
    "unused": "dbtol.api.unused",
}
__all__ = [
    "CatalogClient",
    "DbtOlError",
    "MeasureResult",
    "NodeLineage",
    "Report",
    "RunResult",
    "SendResult",
    "audit_pii",
    "check",
    "cross_team_refs",
    "diff",
    "measure",
    "open_catalog",
    "review",
    "run",
    "send_events",
    "trace_columns",
    "unused",
]


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _MODULES:
        raise AttributeError(f"module 'dbtol' has no attribute {name!r}")
    try:
        return getattr(import_module(_MODULES[name]), name)
    except ModuleNotFoundError as error:
        if error.name != "sqlalchemy":
            raise
        raise ImportError("the catalog is not installed. Run: pip install '/path/to/clone[catalog]'") from error


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
