"""profiles.yml: where the target keeps its tables, and which credentials must stay out of sight."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from attrs import frozen

from dbtol.dbt.options import Options
from dbtol.dbt.project.jinja import Renderer
from dbtol.dbt.project.project_file import ProjectFile, read_yaml
from dbtol.errors import ProjectError
from dbtol.messages import log
from dbtol.model import WarehouseLocation
from dbtol.secrets import MASK
from dbtol.secrets.origins import ProjectSecrets
from dbtol.settings import Settings
from dbtol.warehouses import locate, warehouse_for

_CREDENTIAL_KEY = re.compile(r"(?i)pass(word|wd|phrase)?$|pwd|secret$|token$|key(_id)?$|^pat$|authorization")
_CREDENTIAL_IN_TEXT = re.compile(
    r"(?i)(?:(?:password|passwd|pwd|token|secret)\w{0,30}|key|\bsig|signature)\s*=\s*(?:'([^']+)'|([^\s&;']+))|://[^/:@\s]*:([^/\s]+)@"
)
# Keys whose values end up in the names of tables.
_NAME_KEYS = ("database", "dbname", "catalog", "project", "schema", "dataset", "path")
_PUBLIC_KEYS = (*_NAME_KEYS, "type", "host", "server", "account", "user")


@frozen
class Profile:
    path: Path
    name: str
    target_name: str
    # None if the profile has no such target, which is for dbt to report.
    location: WarehouseLocation | None
    # They lack what only the project's files tell, until `read_code` has had those.
    secrets: ProjectSecrets
    secret_variables_in_names: tuple[str, ...]
    # `config:`, the older place of the project's `flags:`.
    flags: Mapping[str, Any]


def read_profile(options: Options, project: ProjectFile, target_name: str | None = None) -> Profile:
    """`target_name` is that of an earlier run. Only a --target flag outranks it."""
    path = profiles_path(options)
    profiles = read_yaml(path)
    try:
        raw = profiles.get(project.profile_name or "")
        if not isinstance(raw, dict) or not isinstance(raw.get("outputs"), dict):
            raise ProjectError(f"it has no profile named {project.profile_name!r} with `outputs`")
        clear = Renderer(project.variables, options.env).render(raw)
        chosen = options.flag("--target") or target_name or options.text("--target")
        chosen = str(chosen or clear.get("target") or "default")
        target = raw["outputs"].get(chosen)
        location = _locate(target, project, options) if isinstance(target, dict) else None
    except ProjectError as error:
        raise ProjectError(f"{path}: {error}") from error
    masking = Renderer(project.variables, options.env, mask_secrets=True)
    masked = masking.render(target) if location else {}
    _strings(masked, _NAME_KEYS)
    in_names = tuple(sorted(masking.secrets_used))
    public = [project.name, *_strings(masked, _PUBLIC_KEYS)]
    adapter = location.adapter if location else ""
    secrets = ProjectSecrets(options.env, given_vars=project.variables or None, adapter=adapter, public=public)
    secrets.add_vars(project.effective_variables)
    secrets.add_names_of_tables(in_names)
    for credential in credentials_in(clear["outputs"]):
        secrets.add(credential, "profiles.yml")
    flags = profiles["config"] if isinstance(profiles.get("config"), dict) else {}
    return Profile(path, str(project.profile_name), chosen, location, secrets, in_names, flags)


def targets_of(profiles: Path, profile_name: str | None, options: Options) -> tuple[list[str], str | None]:
    """A profile's targets and its default one, as far as they can be read."""
    targets: list[str] = []
    with suppress(ProjectError):
        profile = read_yaml(profiles).get(profile_name or "")
        if isinstance(profile, dict) and isinstance(profile.get("outputs"), dict):
            targets = list(map(str, profile["outputs"]))
            default = str(Renderer({}, options.env).render(profile).get("target") or "default")
            return targets, default if default in targets else None
    return targets, None


def advise_on_naming(location: WarehouseLocation, settings: Settings) -> None:
    if settings.dataset_namespace:
        return
    advice = f"Set {Settings.dataset_namespace.name} to name it yourself."
    if any(MASK in namespace for namespace in (location.namespace, *location.attached.values())):
        log.warning("a secret is part of the dataset namespace, so it is masked: %s. %s", location.namespace, advice)
    elif not warehouse_for(location.adapter).has_naming_rule:
        log.warning("no naming rule for the %s adapter, so using %s. %s", location.adapter, location.namespace, advice)


def profiles_path(options: Options) -> Path:
    if given := options.text("--profiles-dir"):
        return Path(given).expanduser().absolute() / "profiles.yml"
    here = Path("profiles.yml")
    return here.absolute() if here.is_file() else Path.home() / ".dbt" / "profiles.yml"


def _locate(target: dict[str, Any], project: ProjectFile, options: Options) -> WarehouseLocation:
    """Secrets are masked before naming cuts values up, so that no piece of one is left."""
    if not (adapter := Renderer(project.variables, options.env).render(target.get("type"))):
        raise ProjectError("its target has no `type`")
    masked = Renderer(project.variables, options.env, mask_secrets=True).render(target | {"type": adapter})
    return locate(masked, namespace=options.settings.dataset_namespace, upstream_names=options.settings.upstream_names)


def _strings(target: Mapping[str, Any], keys: tuple[str, ...]) -> list[str]:
    found = []
    for key in keys:
        with suppress(ProjectError):
            found.append(_CREDENTIAL_IN_TEXT.sub("", str(target.get(key) or "")))
    return found


def credentials_in(value: Any, key: str = "") -> Iterator[str]:
    """The passwords, tokens and keys in a configuration, also inside URLs and connection strings."""
    if isinstance(value, Mapping):
        for inner in value:
            with suppress(ProjectError):  # What cannot be rendered has no value to hide.
                yield from credentials_in(value[inner], str(inner))
    elif isinstance(value, list):
        for each in value:
            yield from credentials_in(each, key)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        if _CREDENTIAL_KEY.search(key):
            yield str(value)
        for found in filter(None, (group for groups in _CREDENTIAL_IN_TEXT.findall(str(value)) for group in groups)):
            yield from (found, unquote(found))
