"""The root of every error that is worded for users."""

from collections.abc import Collection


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


class NotParsedError(ArtifactError):
    """The project's target folder has no manifest."""


class ProjectError(DbtOlError):
    """dbt_project.yml or profiles.yml cannot be read."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """For the Python API, where no argument parser has refused a typo that would match nothing."""
    if value not in choices:
        raise DbtOlError(f"{name} cannot be {value!r}", hint=f"Choose from {', '.join(choices)}.")
