"""dbt as our child process."""
