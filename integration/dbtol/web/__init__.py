"""The catalog's web page and JSON API."""
