"""Following a running dbt through its log."""
