"""The client's transport settings, and how one event reaches one destination."""
