"""`govern review`: builds a change beside production, and compares their data."""
