"""What every location has in common."""

import hashlib
from collections.abc import Mapping
from typing import Protocol

from attrs import frozen

from dbtol.errors import DbtOlError
from dbtol.model import Run
from dbtol.model.project import EMPTY

# The name of the run in the location's own folder.
ITSELF = "."
# The command of a Run that is no run: its results are the last of each node, from whichever run.
STATE_COMMAND = "state"
S3_EXAMPLE = "s3://bucket/path"
ONELAKE_EXAMPLE = "https://onelake.dfs.fabric.microsoft.com/workspace/lakehouse.Lakehouse/Files/dbt"
DBT_CLOUD_EXAMPLE = "dbt-cloud://12345"


class LocationError(DbtOlError):
    """The location cannot be reached or refuses us, which says nothing of any one folder."""


class RunLocation(Protocol):
    @property
    def address(self) -> str:
        """As it is stored and shown. It holds no secret."""

    def folders(self, known: Mapping[str, str] = EMPTY) -> Mapping[str, str]:
        """The name of each run folder, oldest first, with a fingerprint that changes when its files do.

        `known` are the folders that the caller has read, which may spare the location some work.
        """

    def read(self, name: str) -> Run:
        """With detail, and free of secrets. Raises ArtifactError for a broken folder."""

    def check(self) -> list[str]:
        """Tries the credentials, cheaply. Returns warnings."""


@frozen
class CloudEnvironment:
    project_id: int
    project_name: str
    id: int
    name: str
    # `production`, `staging` or `general`.
    type: str
    preselected: bool

    def __str__(self) -> str:
        return f"{self.id} ({self.project_name}, {self.name}, {self.type})"


def fingerprint(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


def no_runs_in(address: str) -> str:
    return f"there is no manifest.json in {address} or in a folder directly inside it, so there is no run yet"
