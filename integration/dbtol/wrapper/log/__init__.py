"""The log that dbt writes for us, and our place in it."""
