"""A remote run folder is copied to a private temporary one, and read like any other."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dbtol.dbt.artifacts.files import MAX_BYTES
from dbtol.errors import ArtifactError
from dbtol.locations.base import LocationError
from dbtol.settings import Settings
from dbtol.settings.home import make_private

CHUNK_BYTES = 2**20


@contextmanager
def scratch_folder(shown_as: str, settings: Settings) -> Iterator[Path]:
    """Errors about its files name the remote folder."""
    parent = settings.temp_dir
    try:
        with tempfile.TemporaryDirectory(prefix="dbt-ol-", dir=parent and make_private(parent)) as folder:
            try:
                yield Path(folder)
            except ArtifactError as error:
                raise ArtifactError(error.message.replace(folder, shown_as), hint=error.hint) from error
    except OSError as error:
        raise LocationError(
            f"{shown_as} cannot be downloaded to a temporary folder: {error.strerror or error}",
            hint=f"{Settings.temp_dir.name} names another.",
        ) from error


def refuse_if_too_large(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise ArtifactError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GiB")


def save(path: Path, chunks: Iterable[bytes]) -> None:
    with open(path, "wb") as file:
        for chunk in chunks:
            file.write(chunk)
            refuse_if_too_large(path, file.tell())
