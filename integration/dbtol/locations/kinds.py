"""The kinds of location and their options. Flags and forms are made from this table."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import frozen

from dbtol.dbt.artifacts.files import MANIFEST
from dbtol.errors import DbtOlError
from dbtol.locations.base import DBT_CLOUD_EXAMPLE, ONELAKE_EXAMPLE, S3_EXAMPLE, CloudEnvironment, RunLocation
from dbtol.locations.local import FolderLocation
from dbtol.settings import Settings
from dbtol.settings.variables import VariableRef

if TYPE_CHECKING:
    from dbtol.locations.dbt_cloud import DbtCloud
    from dbtol.locations.s3_and_onelake import Store


@frozen
class LocationOption:
    name: str
    label: str
    # Where a command reads it from if no flag gives it.
    setting: VariableRef[str | None] | None = None
    secret: bool = False
    required: bool = False
    default: str | None = None

    @property
    def variable(self) -> str | None:
        return self.setting.name if self.setting else None

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"


@frozen
class LocationKind:
    name: str
    label: str
    example_address: str
    # Takes the address and the options. Each imports what it needs, which for most kinds is an extra.
    open: Callable[[str, Mapping[str, str], Settings], RunLocation]
    schemes: tuple[str, ...] = ()
    options: tuple[LocationOption, ...] = ()
    # Lists the environments to choose from, for a kind that has its own. The option `environment_ids` chooses.
    environments: Callable[[str, Mapping[str, str], Settings], list[CloudEnvironment]] | None = None
    # It signs its webhook's calls with a secret of its own, where other callers send ours.
    signs_webhooks: bool = False

    def from_variables(self, settings: Settings) -> dict[str, str]:
        return {each.name: value for each in self.options if each.setting and (value := each.setting.of(settings))}

    def refuse_others(self, names: Iterable[str]) -> None:
        """An option of another kind mostly means that the address is mistyped."""
        if name := min({*names} - {each.name for each in self.options}, default=None):
            meant = next((kind for kind in KINDS for each in kind.options if each.name == name), None)
            raise DbtOlError(
                f"this kind of location ({self.label}) takes no {name.replace('_', ' ')}",
                hint=f"That is for {meant.label}, with an address like {meant.example_address}." if meant else None,
            )

    def completed(self, given: Mapping[str, str]) -> dict[str, str]:
        """With defaults, and without the blanks that pasting adds."""
        found = {}
        for option in self.options:
            if value := (given.get(option.name) or "").strip() or option.default:
                found[option.name] = value
            elif option.required:
                raise DbtOlError(
                    f"{self.label} needs its {option.name.replace('_', ' ')}",
                    hint=f"Commands take it from {option.flag} or {option.variable}.",
                )
        return found


def _open_folder(address: str, options: Mapping[str, str], settings: Settings) -> RunLocation:
    path = Path(os.path.abspath(os.path.expanduser(address)))
    return FolderLocation(path.parent if path.name == MANIFEST else path, settings)


def open_store(address: str, options: Mapping[str, str], settings: Settings) -> "Store":
    from dbtol.locations.s3_and_onelake import onelake_place, onelake_store, s3_store

    kind, address = kind_of(address), address.strip()
    if kind is S3:
        return s3_store(address, S3.completed(options), settings)
    if kind is ONELAKE:
        return onelake_store(*onelake_place(address), ONELAKE.completed(options), settings)
    raise DbtOlError(f"run folders cannot be stored in {kind.label}", hint=f"Use {S3_EXAMPLE}.")


def _open_object_store(address: str, options: Mapping[str, str], settings: Settings) -> RunLocation:
    from dbtol.locations.object_store import ObjectStoreLocation

    return ObjectStoreLocation(open_store(address, options, settings), settings)


def _open_dbt_cloud(address: str, options: Mapping[str, str], settings: Settings) -> "DbtCloud":
    from dbtol.locations.dbt_cloud import DbtCloud

    return DbtCloud(address.strip(), DBT_CLOUD.completed(options), settings)


FOLDER = LocationKind(name="folder", label="Folder", example_address="/srv/dbt/target", open=_open_folder)
S3 = LocationKind(
    name="s3",
    label="S3",
    example_address=S3_EXAMPLE,
    open=_open_object_store,
    schemes=("s3", "s3a"),
    options=(
        LocationOption(
            "access_key_id", "Access key id (else the AWS credential chain)", Settings.s3_access_key_id, secret=True
        ),
        LocationOption("secret_access_key", "Secret access key", Settings.s3_secret_access_key, secret=True),
        LocationOption("region", "Region (else AWS's settings, or us-east-1)", Settings.s3_region),
        LocationOption("endpoint", "Endpoint of a compatible store", Settings.s3_endpoint),
    ),
)
ONELAKE = LocationKind(
    name="onelake",
    label="OneLake",
    example_address=ONELAKE_EXAMPLE,
    open=_open_object_store,
    schemes=("https", "abfss"),
    options=(
        LocationOption("tenant_id", "Tenant id", Settings.azure_tenant_id, required=True),
        LocationOption("client_id", "Client id", Settings.azure_client_id, required=True),
        LocationOption("client_secret", "Client secret", Settings.azure_client_secret, secret=True, required=True),
    ),
)
DBT_CLOUD = LocationKind(
    name="dbt-cloud",
    label="dbt Cloud",
    example_address=DBT_CLOUD_EXAMPLE,
    open=_open_dbt_cloud,
    schemes=("dbt-cloud",),
    environments=lambda address, options, settings: _open_dbt_cloud(address, options, settings).environments(),
    signs_webhooks=True,
    options=(
        LocationOption("token", "Service token", Settings.cloud_token, secret=True, required=True),
        LocationOption("api_url", "API URL", Settings.cloud_api_url, default="https://cloud.getdbt.com"),
        LocationOption("discovery_url", "Discovery URL (else the API URL's own)", Settings.cloud_discovery_url),
        LocationOption("project_id", "Cloud project id"),
        LocationOption("environment_ids", "Cloud environment ids, separated by commas"),
    ),
)
KINDS = (FOLDER, S3, ONELAKE, DBT_CLOUD)
EXAMPLES = f"Locations look like {', '.join(kind.example_address for kind in KINDS)}."


def kind_of(address: str) -> LocationKind:
    if not address.strip():  # An unset variable in a script must not stand for the working directory.
        raise DbtOlError("the address of the location is empty", hint=EXAMPLES)
    scheme, _, rest = address.strip().partition(":")
    kind = next((each for each in KINDS if rest and scheme.lower() in each.schemes), None)
    if "://" not in address:
        if kind:
            raise DbtOlError(f"the address must start with {scheme}://", hint=f"One looks like {kind.example_address}.")
        return FOLDER
    if kind is None:
        raise DbtOlError(f"{scheme}:// is not a kind of location that dbt-ol reads", hint=EXAMPLES)
    return kind
