"""`dbt-ol measure`: each table's real columns, and counts of what is in them.

A package named `measure` would hide the function `dbtol.measure`.
"""
