"""Which credentials each node of a manifest holds. A replay withholds what it has no value to mask."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from dbtol.dbt.artifacts.files import decode, read_bytes
from dbtol.dbt.artifacts.manifest_schema import Manifest, RawDetail, RawNode
from dbtol.dbt.project.credential_detection import built_names, is_credential_name, may_be_random_credential
from dbtol.dbt.project.project_file import PROJECT_FILE, VARS_FILE
from dbtol.dbt.project.source_files import package_dirs, source_text
from dbtol.dbt.project.typed_credentials import TYPED_PREFIX
from dbtol.model import Node
from dbtol.model.run import SecretPlaces
from dbtol.secrets import Secrets

# env_var('A'), var('a') and var('crm').password, also inside JSON.
_SPACE = r"(?:\s|\\+[nrt])*"
_REFERENCE = re.compile(
    rf"""var\({_SPACE}(?:\w+\s*=\s*)?\\*['"]([\w:.-]+)\\*['"](?:{_SPACE}\)(?:\.|\[\\*['"])(\w+))?"""
)
_WITHOUT_DEFAULT = re.compile(
    rf"""env_var\({_SPACE}\\*['"](\w+)\\*['"]{_SPACE}(?:,{_SPACE}\\*['"]\\*['"]{_SPACE})?\)"""
)
_ANY_REFERENCE = re.compile(rb"var\(")
_VAR_DEFINITION = re.compile(r"""(?m)^[ \t]*['"]?([\w.-]+)['"]?:(.*)""")
_NONE: Counter[str] = Counter()


class NamedSecrets:
    """By the names in the project's code. dbt keeps no Jinja of a YAML file, so those are read from `project_dir`."""

    def __init__(self, path: Path, project_dir: Path | None) -> None:
        self._path = path
        self._names_in = _References(project_dir)
        self._in_sql: dict[str, set[str]] = defaultdict(set)
        self._in_hooks: dict[str, set[str]] = defaultdict(set)
        self._in_properties: dict[str, set[str]] = defaultdict(set)
        # By the macro or ephemeral model whose code ends up in them.
        self._users: dict[str, list[str]] = defaultdict(list)

    def note(self, unique_id: str, raw: Raw, entry: RawNode) -> None:
        """Call for every resource and macro."""
        for macro in (entry.depends_on and entry.depends_on.macros) or ():
            self._users[macro].append(unique_id)
        for file in (entry.patch_path or "", entry.original_file_path):
            if file.endswith((".yml", ".yaml")) and (names := self._names_in.file(file, entry.package_name)):
                self._in_properties[unique_id].update(names)
        if _ANY_REFERENCE.search(raw):
            self._note_code(unique_id, decode(raw, RawDetail, self._path), entry)

    def _note_code(self, unique_id: str, detail: RawDetail, entry: RawNode) -> None:
        names_in = self._names_in.text
        arguments = entry.test_metadata.kwargs if entry.test_metadata else ""
        hooks = names_in(json.dumps(detail.config))  # dbt renders these last, so they are still Jinja.
        code = set(names_in(f"{detail.code} {arguments}") - hooks)
        properties = set(names_in(json.dumps(detail.unrendered_config))) - set(hooks)
        if code or hooks or properties:
            self._in_sql[unique_id] |= code
            self._in_hooks[unique_id] |= set(hooks)
            self._in_properties[unique_id] |= (properties | code) if "meta" in detail.code else properties

    def added_to(self, nodes: dict[str, Node]) -> dict[str, Node]:
        if not self._in_properties:
            return nodes
        for unique_id, node in nodes.items():
            for parent in node.depends_on:
                if parent in nodes and nodes[parent].is_ephemeral:
                    self._users[parent].append(unique_id)
        _spread(self._in_sql, self._users)
        return {
            each: with_places(node, _places(self._in_sql[each], self._in_properties[each], self._in_hooks[each]))
            for each, node in nodes.items()
        }


def found_secrets(path: Path, secrets: Secrets, shown: Mapping[str, Collection[str]]) -> dict[str, SecretPlaces]:
    """By their values, in the manifest of a run that has just ended. `shown` is what its events' text had."""
    places = {unique_id: _places(names, (), ()) for unique_id, names in shown.items()}
    if secrets.is_empty or not path.exists() or not secrets.may_be_in(content := read_bytes(path)):
        return places
    for unique_id, raw in decode(content, Manifest, path).resources().items():
        if unique_id in shown or secrets.may_be_in(bytes(raw)):
            entry = decode(raw, dict[str, Any], path)
            sql = entry.pop("compiled_code", None) or entry.pop("compiled_sql", None)
            entry.pop("extra_ctes", None)
            in_text = shown.get(unique_id, ())
            # A snapshot or a microbatch model may have its SQL elsewhere.
            in_sql = secrets.names_in(sql) if sql else in_text
            places[unique_id] = _places(in_sql, _names_in_properties(entry, secrets), in_text)
    return {unique_id: each for unique_id, each in places.items() if each != SecretPlaces()}


def _names_in_properties(entry: dict[str, Any], secrets: Secrets) -> set[str]:
    """A credential that only the code has typed in it is found there again, so nothing need be withheld for it."""
    names = secrets.names_in_artifact(json.dumps(entry).encode())
    if typed := {name for name in names if name.startswith(TYPED_PREFIX)}:
        config = {key: value for key, value in (entry.get("config") or {}).items() if not key.endswith("hook")}
        rendered = entry | {"raw_code": None, "unrendered_config": None, "config": config}
        names -= typed - secrets.names_in_artifact(json.dumps(rendered).encode())
    return names


def with_places(node: Node, places: SecretPlaces) -> Node:
    if places == places_of(node):
        return node
    return replace(
        node,
        secret_variables=places.sql,
        secret_variables_in_properties=places.properties,
        secret_variables_in_messages=places.messages,
    )


def places_of(node: Node) -> SecretPlaces:
    return SecretPlaces(node.secret_variables, node.secret_variables_in_properties, node.secret_variables_in_messages)


def _places(sql: Collection[str], properties: Collection[str], messages: Collection[str]) -> SecretPlaces:
    return SecretPlaces(tuple(sorted(sql)), tuple(sorted(properties)), tuple(sorted(messages)))


def _spread(names: dict[str, set[str]], users: Mapping[str, list[str]]) -> None:
    """From macros and ephemeral models, to all that they end up in."""
    waiting = [(unique_id, name) for unique_id, own in names.items() for name in own]
    while waiting:
        unique_id, name = waiting.pop()
        for user in users.get(unique_id, ()):
            if name not in names[user]:
                names[user].add(name)
                waiting.append((user, name))


class _References:
    """Finds the credentials that Jinja names, also through a var that the project defines by one."""

    def __init__(self, project_dir: Path | None) -> None:
        self._project_dir = project_dir
        self._is_credential: Callable[[str], bool] = cache(is_credential_name)
        self._may_be_random: Callable[[str], bool] = cache(may_be_random_credential)
        self._in_file: Callable[[str], Counter[str]] = cache(lambda path: self.text(self._read(path)))
        self._aliases: dict[str, list[str]] = {}
        for name, value in _VAR_DEFINITION.findall(f"{self._read(PROJECT_FILE)}\n{self._read(VARS_FILE)}"):
            if names := self.text(value):
                self._aliases[name] = list(names)

    def credentials_of(self, name: str) -> list[str]:
        return [name] if self._is_credential(name) else self._aliases.get(name, [])

    def text(self, text: str) -> Counter[str]:
        if "var(" not in text:
            return _NONE
        found = Counter(
            each for pair in _REFERENCE.findall(text) for name in pair for each in self.credentials_of(name)
        )
        if "env_var(" in text:
            found.update(built_names(text))
            found.update(name for name in _WITHOUT_DEFAULT.findall(text) if self._may_be_random(name))
        return found

    def file(self, path: str, package: str) -> Counter[str]:
        """A path is from the root of its package. That of a node's YAML file may name another package."""
        owner, _, path = path.replace("\\", "/").rpartition("://")
        return self._in_file(f"{self._package_dirs.get(owner or package, '.')}/{path}")

    @cached_property
    def _package_dirs(self) -> dict[str, Path]:
        folders = package_dirs(self._project_dir.absolute(), os.environ) if self._project_dir else []
        return {folder.name: folder for folder in folders}

    def _read(self, path: str) -> str:
        with suppress(OSError):
            if self._project_dir and os.path.isfile(file := os.path.join(self._project_dir, path)):
                return source_text(file)
        return ""
