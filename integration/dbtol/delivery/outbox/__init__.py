"""The events that wait on disk until the backend has them."""
