"""dbt, with live OpenLineage events, a catalog and governance checks."""

__version__ = "0.1.0"
