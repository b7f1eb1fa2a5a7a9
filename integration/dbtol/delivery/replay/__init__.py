"""Sending the events of runs that have ended."""
