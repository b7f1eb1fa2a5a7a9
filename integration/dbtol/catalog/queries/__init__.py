"""The catalog's questions. The command line and the web page both call these, and each answer encodes as JSON."""
