"""What we do while dbt runs."""
