"""One walk over sqlglot's syntax tree, which resolves each name once. Only this package imports sqlglot.

`statement` starts it. `clauses` reads each query and `expressions` each value, and both look names up in `names`.
"""
