"""What dbt takes and writes. No raw dbt dict travels past this package."""
