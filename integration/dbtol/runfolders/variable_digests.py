"""dbt-ol-variables.json: digests of the vars and environment variables of an invocation, which no manifest holds.

They tell `govern diff` whether a value has changed. A value from outside the repository, or one that looks like a
credential, is digested with a key that no run folder holds, so that even a short one cannot be found by guessing.
"""

import hashlib
import hmac
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec

from dbtol.dbt.artifacts.files import find_artifact, read
from dbtol.dbt.options import Options
from dbtol.dbt.project.project_file import PROJECT_FILE, ProjectFile, read_yaml
from dbtol.dbt.project.source_files import package_dirs_of_run
from dbtol.errors import ArtifactError, DbtOlError, ProjectError
from dbtol.secrets.origins import ProjectSecrets, is_credential_name, reads_any_variable, variables_in
from dbtol.settings import Settings
from dbtol.settings.home import make_private

VARIABLES = "dbt-ol-variables.json"
FORMAT = 1
_KEY_FILE = "digest-key"
_SHORTEST_KEY = 32
# In place of a key's id, for a value from the repository.
NO_KEY = "plain"


class _File(msgspec.Struct):
    format: int
    invocation_id: str
    # As `Project.variables`. Each starts with the id of its key.
    digests: dict[str, str]


def read_variable_digests(folder: Path, invocation_id: str | None) -> Mapping[str, str] | None:
    """None unless they are those of that invocation. Plain dbt may have written another manifest since."""
    if path := find_artifact(folder, VARIABLES):
        with suppress(ArtifactError):
            file = read(path, _File)
            return file.digests if (file.format, file.invocation_id) == (FORMAT, invocation_id) else None
    return None


def encode_variable_digests(
    invocation_id: str, project: ProjectFile, options: Options, secrets: ProjectSecrets
) -> bytes:
    """`secrets` has read the code of the project and its packages."""
    env, code, key = options.env, secrets.code_with_variables, cache(partial(_key, options.settings))

    def digest(name: str, value: object, *, is_private: bool) -> tuple[str, str]:
        text = f"{name}={value!r}".encode()
        if not is_private:
            return name, f"{NO_KEY}:{hashlib.sha256(text).hexdigest()[:32]}"
        return name, f"{hmac.digest(key(), b'id', 'sha256').hex()[:12]}:{hmac.digest(key(), text, 'sha256').hex()[:32]}"

    digests = []
    for name, values in _vars(project, options).items():
        read_from_env = {each: env.get(each) for each, is_env in variables_in(str(values)) if is_env}
        is_private = name in project.variables or bool(read_from_env) or _holds_credential(name, values, secrets, env)
        digests.append(digest(f"var:{name}", [values, read_from_env], is_private=is_private))
    names = {name for name, is_env in variables_in(code) if is_env}
    if reads_any_variable(code):
        names.update(name for name in env if f"'{name}'" in code or f'"{name}"' in code)
    digests += (digest(f"env_var:{name}", env[name], is_private=True) for name in names & env.keys())
    return msgspec.json.encode(_File(FORMAT, invocation_id, dict(sorted(digests))))


def _holds_credential(name: str, values: object, secrets: ProjectSecrets, env: Mapping[str, str]) -> bool:
    text = str(values)
    return secrets.text(text) != text or any(
        is_credential_name(each, env) for each in (name, *re.findall(r"'(\w+)':", text))
    )


def _vars(project: ProjectFile, options: Options) -> dict[str, list[Any]]:
    """Each var's values, with the package that each is for. --vars overrides them all."""
    declared = [project.effective_variables]
    packages = {project.name}
    for folder in sorted(package_dirs_of_run(project.directory, options)):
        with suppress(ProjectError):
            settings = read_yaml(folder / PROJECT_FILE)
            packages.add(str(settings.get("name")))
            declared += [settings["vars"]] if isinstance(settings.get("vars"), dict) else []
    found: dict[str, list[Any]] = {}
    for outer, value in (item for section in declared for item in section.items()):
        is_scope = outer in packages and isinstance(value, dict)
        for name, inner in value.items() if is_scope else [(outer, value)]:
            found.setdefault(str(name), []).append([outer if is_scope else "", inner])
    return found | {str(name): [["", value]] for name, value in project.variables.items()}


def _key(settings: Settings) -> bytes:
    """The setting, which machines can share, or else one that is made for this home."""
    if given := settings.digest_key:
        if len(given) < _SHORTEST_KEY:
            message = f"{Settings.digest_key.name} has fewer than {_SHORTEST_KEY} characters, so it could be guessed"
            raise DbtOlError(message, hint="Make one with `openssl rand -hex 32`.")
        return given.encode()
    key, path = os.urandom(32), settings.home / _KEY_FILE
    # Where the home cannot keep it, it serves this run alone.
    with suppress(OSError):
        if not path.exists():
            # It is linked into place whole, since runs may start at once.
            with tempfile.NamedTemporaryFile(dir=make_private(path.parent), prefix=".", buffering=0) as made:
                made.write(key)
                with suppress(FileExistsError):
                    os.link(made.name, path)
        kept = path.read_bytes()
        return kept if len(kept) >= _SHORTEST_KEY else key
    return key
