"""One wrapped run of dbt."""
