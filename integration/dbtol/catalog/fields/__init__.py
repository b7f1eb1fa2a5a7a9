"""Custom fields: tags and meta, as values that can be searched, filtered and exported."""

from dbtol.catalog.fields.options import FieldOptions, field_options, set_field_options
from dbtol.catalog.fields.sync import sync_fields

__all__ = ["FieldOptions", "field_options", "set_field_options", "sync_fields"]
