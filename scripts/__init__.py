"""Tools for working on dbt-ol."""
