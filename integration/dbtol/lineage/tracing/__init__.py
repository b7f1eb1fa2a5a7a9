"""Tracing a project's nodes, parents first."""
