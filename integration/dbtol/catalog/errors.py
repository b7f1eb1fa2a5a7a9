"""The catalog's errors. The web page answers NotFoundError with 404, StoreError with 503 and the rest with 400."""

from dbtol.errors import DbtOlError


class NotFoundError(DbtOlError):
    """There is no such project, environment, resource, column or run."""


class UnknownResourceError(NotFoundError):
    """No resource has that name, or one like it."""


class EmptyCatalogError(NotFoundError):
    """No run has been imported."""


class NoProjectsError(EmptyCatalogError):
    """The catalog does not even have a project."""


class SeveralProjectsError(DbtOlError):
    """The question must name one."""


class SeveralEnvironmentsError(DbtOlError):
    """The question must name one."""


class SyncRunningError(DbtOlError):
    def __init__(self, project: str) -> None:
        super().__init__(f"a sync of {project} is running already", hint="Wait for it to end.")


class StoreError(DbtOlError):
    """The catalog's database cannot be opened, read or written."""
