"""The rows that each query and each of its clauses gives."""
