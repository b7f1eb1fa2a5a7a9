"""Rows of a warehouse's usage views: fetching them through dbt, reading them from CSV, and storing them."""
