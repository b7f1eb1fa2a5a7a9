"""Reachability and selectors."""
