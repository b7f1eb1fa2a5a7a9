"""Places that hold run folders."""

import os
from collections.abc import Mapping
from pathlib import Path

from dbtol.dbt.files import MANIFEST
from dbtol.errors import DbtOlError
from dbtol.model.project import EMPTY
from dbtol.runfolders.places.base import CloudEnvironment, Place, PlaceError
from dbtol.runfolders.places.kinds import DBT_CLOUD, FOLDER, KINDS, Option, PlaceKind, kind_of
from dbtol.runfolders.places.local import Archive, Folder

__all__ = [
    "KINDS",
    "Archive",
    "CloudEnvironment",
    "Option",
    "Place",
    "PlaceError",
    "PlaceKind",
    "cloud_environments",
    "kind_of",
    "open_place",
]


def open_place(address: str, options: Mapping[str, str] = EMPTY) -> Place:
    """Checks the address and the options, without calling the place."""
    kind = kind_of(address)
    if kind is FOLDER:
        path = Path(os.path.abspath(os.path.expanduser(address)))
        return Folder(path.parent if path.name == MANIFEST else path)
    if kind is DBT_CLOUD:
        from dbtol.runfolders.places.cloud import DbtCloud

        return DbtCloud(address.strip(), kind.completed(options))
    from dbtol.runfolders.places.objects import ObjectPlace
    from dbtol.runfolders.places.stores import open_store

    return ObjectPlace(open_store(address, options))


def cloud_environments(address: str, options: Mapping[str, str]) -> list[CloudEnvironment]:
    """The deployment environments to choose from: those of `project_id` if it is given, else of every project."""
    from dbtol.runfolders.places.cloud import DbtCloud

    if not isinstance(place := open_place(address, options), DbtCloud):
        raise DbtOlError(f"{place.address} is not a dbt Cloud account, such as {DBT_CLOUD.example_address}")
    return place.environments()
