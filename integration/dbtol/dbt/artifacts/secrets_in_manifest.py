"""Which credentials each node of a manifest holds. A replay withholds what it has no value to mask."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dbtol.dbt.artifacts.files import decode, read, read_bytes
from dbtol.dbt.artifacts.manifest_schema import Manifest, RawDetail, RawNode
from dbtol.dbt.project.source_files import package_dirs, settings_paths, source_text
from dbtol.model import Node
from dbtol.model.run import SecretPlaces
from dbtol.secrets import Secrets
from dbtol.secrets.origins import TYPED_PREFIX, built_names, is_credential_name, reads_any_variable, variables_in

_VAR_DEFINITION = re.compile(r"""(?m)^[ \t]*['"]?([\w.-]+)['"]?:(.*)""")
# Stands for a variable whose name the code does not show.
_ANY_VARIABLE = "*"


class NamedSecrets:
    """By the names in the project's code. dbt keeps no Jinja of a YAML file, so those are read from `project_dir`."""

    def __init__(self, project_dir: Path | None) -> None:
        self._project_dir = project_dir
        self._is_credential = cache(lambda name: is_credential_name(name, os.environ))
        self._names_in_file = cache(lambda path: self._names_in(text) if (text := self._read(path)) else None)
        self.unread_yaml: set[str] = set()
        # The vars that the project and its packages define, each with the variables that it is made of.
        self._aliases: dict[str, Counter[str]] = {}
        files = [path for folder in (*self._package_dirs.values(), Path()) for path in settings_paths(folder)]
        for name, value in _VAR_DEFINITION.findall("\n".join(map(self._read, files))):
            self._aliases[name] = self._names_in(value)
        self._in_sql: dict[str, set[str]] = defaultdict(set)
        self._in_hooks: dict[str, set[str]] = defaultdict(set)
        self._in_properties: dict[str, set[str]] = defaultdict(set)
        # By the macro or ephemeral model whose code ends up in them.
        self._users: dict[str, list[str]] = defaultdict(list)

    def note(self, unique_id: str, entry: RawNode, detail: RawDetail | None) -> None:
        """Call for every resource and macro. `detail` is needed only if it may read a variable."""
        for macro in (entry.depends_on and entry.depends_on.macros) or ():
            self._users[macro].append(unique_id)
        for file in (entry.patch_path or "", entry.original_file_path):
            if file.endswith((".yml", ".yaml")):
                # A path is from the root of its package. That of a node's YAML file may name another package.
                owner, _, file = file.replace("\\", "/").rpartition("://")
                names = self._names_in_file(f"{self._package_dirs.get(owner or entry.package_name, '.')}/{file}")
                if names is None:
                    self.unread_yaml.add(unique_id)
                elif names:
                    self._in_properties[unique_id].update(names)
        if detail:
            arguments = entry.test_metadata.kwargs if entry.test_metadata else ""
            hooks = self._names_in(json.dumps(detail.config))  # dbt renders these last, so they are still Jinja.
            code = set(self._names_in(f"{detail.code} {arguments}") - hooks)
            properties = set(self._names_in(json.dumps(detail.unrendered_config))) - set(hooks)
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
        waiting = [(unique_id, name) for unique_id, own in self._in_sql.items() for name in own]
        while waiting:
            unique_id, name = waiting.pop()
            for user in self._users.get(unique_id, ()):
                if name not in self._in_sql[user]:
                    self._in_sql[user].add(name)
                    waiting.append((user, name))
        return {each: self._with_names(node) for each, node in nodes.items()}

    def _with_names(self, node: Node) -> Node:
        sql, properties, hooks = (
            each.get(node.unique_id, set()) for each in (self._in_sql, self._in_properties, self._in_hooks)
        )
        others = {name for name in sql | properties | hooks if not self._is_credential(name)}
        return replace(
            node,
            secret_variables=tuple(sorted(sql - others)),
            secret_variables_in_properties=tuple(sorted(properties - others)),
            secret_variables_in_messages=tuple(sorted(hooks - others)),
            variables_read=tuple(sorted(others & (sql | properties))),
        )

    def _names_in(self, code: str) -> Counter[str]:
        """Every environment variable that it reads, and the vars that are named as credentials or are not defined."""
        found = Counter(built_names(code) or [_ANY_VARIABLE]) if reads_any_variable(code) else Counter[str]()
        for name, origin in variables_in(code):
            is_named = origin == "env" or self._is_credential(name)
            found.update([name] if is_named else list(self._aliases.get(name, filter(None, [origin]))))
        return found

    @cached_property
    def _package_dirs(self) -> dict[str, Path]:
        folders = package_dirs(self._project_dir.absolute(), os.environ) if self._project_dir else []
        return {folder.name: folder for folder in folders}

    def _read(self, path: str) -> str:
        with suppress(OSError):
            if self._project_dir and os.path.isfile(file := os.path.join(self._project_dir, path)):
                return source_text(file)
        return ""


def code_and_names(path: Path) -> Iterator[str]:
    """Of the project's nodes, without what variables gave them."""
    for unique_id, raw in read(path, Manifest).resources().items():
        yield " ".join([unique_id, decode(raw, RawDetail, path).code, *(decode(raw, RawNode, path).columns or ())])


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
            in_text = set(shown.get(unique_id, ()))
            # A snapshot or a microbatch model may have its SQL elsewhere.
            in_sql = set() if sql else in_text
            secrets.sql(sql or "", in_sql)
            places[unique_id] = _places(in_sql, _names_in_properties(entry, secrets), in_text)
    return {unique_id: each for unique_id, each in places.items() if each != SecretPlaces()}


def _names_in_properties(entry: dict[str, Any], secrets: Secrets) -> set[str]:
    """A credential that only the code has typed in it is found there again, so nothing need be withheld for it."""
    anywhere: set[str] = set()
    rendered: set[str] = set()
    secrets.artifact(json.dumps(entry).encode(), anywhere)
    config = {key: value for key, value in (entry.get("config") or {}).items() if not key.endswith("hook")}
    secrets.artifact(
        json.dumps(entry | {"raw_code": None, "unrendered_config": None, "config": config}).encode(), rendered
    )
    return rendered | {name for name in anywhere if not name.startswith(TYPED_PREFIX)}


def _places(sql: Collection[str], properties: Collection[str], messages: Collection[str]) -> SecretPlaces:
    return SecretPlaces(tuple(sorted(sql)), tuple(sorted(properties)), tuple(sorted(messages)))
