"""What a node's Jinja and hooks do that its compiled SQL does not show."""
