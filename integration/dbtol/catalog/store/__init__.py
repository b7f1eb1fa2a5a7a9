"""The catalog's database: its tables, the documents in them, and connections."""
