"""A remote run folder is copied to a private temporary one, and read like any other."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from attrs import evolve

from dbtol.dbt.files import MAX_BYTES
from dbtol.errors import ArtifactError
from dbtol.model import Location, Run
from dbtol.runfolders.places.base import PlaceError
from dbtol.settings import wrapper as settings

CHUNK_BYTES = 2**20


@contextmanager
def scratch_folder(shown_as: str) -> Iterator[Path]:
    """Errors about its files name the remote folder."""
    parent = settings.TEMP_DIR.get()
    try:
        with tempfile.TemporaryDirectory(prefix="dbt-ol-", dir=parent and settings.make_private(parent)) as folder:
            try:
                yield Path(folder)
            except ArtifactError as error:
                raise ArtifactError(error.message.replace(folder, shown_as), hint=error.hint) from error
    except OSError as error:
        raise PlaceError(
            f"{shown_as} cannot be downloaded to a temporary folder: {error.strerror or error}",
            hint=f"{settings.TEMP_DIR.name} names another.",
        ) from error


def refuse_if_too_large(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise ArtifactError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GiB")


def save(path: Path, chunks: Iterable[bytes]) -> None:
    with open(path, "wb") as file:
        for chunk in chunks:
            file.write(chunk)
            refuse_if_too_large(path, file.tell())


def with_given_namespace(run: Run) -> Run:
    """Artifacts do not say which server their tables are on, so without a dbt-ol.json the setting does."""
    namespace = settings.DATASET_NAMESPACE.get()
    if run.invocation.location or not namespace:
        return run
    location = Location(run.project.adapter if run.project else "", namespace)
    return evolve(run, invocation=evolve(run.invocation, location=location))
