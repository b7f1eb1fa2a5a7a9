"""Column lineage from compiled SQL. Importing this package does not import sqlglot."""

from dbtol.lineage.tracing.tracer import Tracer, preload, trace_project

__all__ = ["Tracer", "preload", "trace_project"]
