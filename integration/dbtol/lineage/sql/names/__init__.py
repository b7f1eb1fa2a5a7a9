"""What a name means where it stands, and what a statement thereby needs."""
