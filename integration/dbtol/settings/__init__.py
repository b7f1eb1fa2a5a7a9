"""Every variable that dbt-ol reads, one module an area."""
