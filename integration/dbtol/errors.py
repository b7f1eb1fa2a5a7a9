"""The root of every error that is worded for users."""


class DbtOlError(Exception):
    """Says what is wrong and where; `hint` says what to try."""

    def __init__(self, message: str, *, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message.rstrip('.')}. {self.hint}" if self.hint else self.message


class ArtifactError(DbtOlError):
    """A file of a run folder is missing, broken or too large."""


class ProjectError(DbtOlError):
    """dbt_project.yml or profiles.yml cannot be read."""
