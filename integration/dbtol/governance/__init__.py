"""Checks and audits that need only artifacts."""
