"""What was built, how healthy, how slow and how costly."""
