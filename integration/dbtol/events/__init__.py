"""Records in, OpenLineage events out. No I/O."""
