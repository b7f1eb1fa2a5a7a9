"""The files that users write: the project, its profile and its `.env`."""
