"""Emptying the outbox: in what order, how fast, and what to do when the backend fails."""
