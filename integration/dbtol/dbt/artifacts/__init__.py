"""The files that dbt leaves in its target folder, as records."""
