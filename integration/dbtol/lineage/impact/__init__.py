"""What a change does. `verdicts.judge` answers for the catalog's imagined changes and for the diff's real ones."""
