"""The kinds of place and their options. Flags and forms are made from this table."""

from collections.abc import Iterable, Mapping

from attrs import frozen

from dbtol.errors import DbtOlError
from dbtol.settings import places as settings
from dbtol.settings.base import Setting


@frozen
class Option:
    name: str
    label: str
    # Where a command reads it from if no flag gives it.
    setting: Setting[str | None] | None = None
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
class PlaceKind:
    name: str
    label: str
    example_address: str
    schemes: tuple[str, ...] = ()
    options: tuple[Option, ...] = ()

    def from_variables(self) -> dict[str, str]:
        return {each.name: value for each in self.options if each.setting and (value := each.setting.get())}

    def refuse_others(self, names: Iterable[str]) -> None:
        """An option of another kind mostly means that the address is mistyped."""
        if name := min({*names} - {each.name for each in self.options}, default=None):
            meant = next((kind for kind in KINDS for each in kind.options if each.name == name), None)
            raise DbtOlError(
                f"the address is of the kind {self.label}, which has no {name.replace('_', ' ')}",
                hint=f"{meant.label} has, and its address looks like {meant.example_address}." if meant else None,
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


FOLDER = PlaceKind("folder", "Folder", "/srv/dbt/target")
S3 = PlaceKind(
    "s3",
    "S3",
    "s3://bucket/path",
    ("s3", "s3a"),
    (
        Option("access_key_id", "Access key id (else the AWS credential chain)", settings.S3_ACCESS_KEY_ID, True),
        Option("secret_access_key", "Secret access key", settings.S3_SECRET_ACCESS_KEY, secret=True),
        Option("region", "Region (else AWS's settings, or us-east-1)", settings.S3_REGION),
        Option("endpoint", "Endpoint of a compatible store", settings.S3_ENDPOINT),
    ),
)
ONELAKE = PlaceKind(
    "onelake",
    "OneLake",
    "https://onelake.dfs.fabric.microsoft.com/workspace/lakehouse.Lakehouse/Files/dbt",
    ("https", "abfss"),
    (
        Option("tenant_id", "Tenant id", settings.AZURE_TENANT_ID, required=True),
        Option("client_id", "Client id", settings.AZURE_CLIENT_ID, required=True),
        Option("client_secret", "Client secret", settings.AZURE_CLIENT_SECRET, secret=True, required=True),
    ),
)
DBT_CLOUD = PlaceKind(
    "dbt-cloud",
    "dbt Cloud",
    "dbt-cloud://12345",
    ("dbt-cloud",),
    (
        Option("token", "Service token", settings.CLOUD_TOKEN, secret=True, required=True),
        Option("api_url", "API URL", settings.CLOUD_API_URL, default="https://cloud.getdbt.com"),
        Option("discovery_url", "Discovery URL (else the API URL's own)", settings.CLOUD_DISCOVERY_URL),
        Option("project_id", "Cloud project id"),
        Option("environment_ids", "Cloud environment ids, separated by commas"),
    ),
)
KINDS = (FOLDER, S3, ONELAKE, DBT_CLOUD)
EXAMPLES = f"Places look like {', '.join(kind.example_address for kind in KINDS)}."


def kind_of(address: str) -> PlaceKind:
    if not address.strip():  # An unset variable in a script must not stand for the working directory.
        raise DbtOlError("the address of the place is empty", hint=EXAMPLES)
    scheme, _, rest = address.strip().partition(":")
    kind = next((each for each in KINDS if rest and scheme.lower() in each.schemes), None)
    if "://" not in address:
        if kind:
            raise DbtOlError(f"the address must start with {scheme}://", hint=f"One looks like {kind.example_address}.")
        return FOLDER
    if kind is None:
        raise DbtOlError(f"{scheme}:// is not a kind of place that dbt-ol reads", hint=EXAMPLES)
    return kind
