"""Benchmarks, one module an area."""
