"""Where run folders are kept: a folder, S3, OneLake or dbt Cloud."""

from collections.abc import Mapping

from dbtol.errors import DbtOlError
from dbtol.locations.base import CloudEnvironment, LocationError, RunLocation
from dbtol.locations.kinds import DBT_CLOUD, KINDS, LocationKind, LocationOption, kind_of
from dbtol.locations.local import ArchiveLocation
from dbtol.settings import Settings

__all__ = [
    "KINDS",
    "ArchiveLocation",
    "CloudEnvironment",
    "LocationError",
    "LocationKind",
    "LocationOption",
    "RunLocation",
    "cloud_environments",
    "kind_of",
    "open_location",
]


def open_location(address: str, options: Mapping[str, str], settings: Settings) -> RunLocation:
    """Checks the address and the options, without calling the location."""
    return kind_of(address).open(address, options, settings)


def cloud_environments(address: str, options: Mapping[str, str], settings: Settings) -> list[CloudEnvironment]:
    """The deployment environments to choose from: those of `project_id` if it is given, else of every project."""
    if (list_environments := kind_of(address).environments) is None:
        shown = open_location(address, options, settings).address
        raise DbtOlError(f"{shown} is not a dbt Cloud account, such as {DBT_CLOUD.example_address}")
    return list_environments(address, options, settings)
