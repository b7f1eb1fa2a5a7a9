"""Folders of dbt artifacts, and the places that hold them."""
