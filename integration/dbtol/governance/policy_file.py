"""governance.yml, as a Policy."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar

import yaml
from attrs import fields_dict

from dbtol.dbt.project.project_file import read_yaml
from dbtol.errors import DbtOlError
from dbtol.governance.gate.rules import RULES
from dbtol.governance.policy import Policy, Severity, TeamsFrom

RULE_FILES = ("governance.yml", "governance.yaml")
Choice = TypeVar("Choice", bound=Enum)


class RuleFileError(DbtOlError):
    """The rule file holds something that has no meaning."""


class _NoRepeats(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, without a word."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


def read_policy(given: Path | None, folder: Path) -> Policy:
    """From the given file, else from the one in `folder`, else the defaults."""
    path = given or next((folder / name for name in RULE_FILES if (folder / name).exists()), None)
    if path is None:
        return Policy()
    content = read_yaml(path, may_be_empty=True, loader=_NoRepeats)
    try:
        _refuse_unknown("key", content, fields_dict(Policy))
        return Policy(**{key: _value(key, value) for key, value in content.items() if value is not None})
    except RuleFileError as error:
        raise RuleFileError(f"{path}: {error.message}", hint=error.hint) from None


def _value(key: str, value: Any) -> Any:
    if key == "version":
        if str(value) != "1":
            raise RuleFileError(f"`version` is {value}, and this dbt-ol reads version 1")
        return 1
    if key == "teams_from":
        return _choice(key, value, TeamsFrom)
    if key == "rules":
        if not isinstance(value, dict):
            raise RuleFileError("`rules` must map each rule's name to error, warn or off")
        _refuse_unknown("rule", value, RULES)
        # YAML reads an unquoted `off` as false.
        return {name: _choice(name, "off" if level is False else level, Severity) for name, level in value.items()}
    words = [value] if isinstance(value, str) else value
    if not isinstance(words, list) or not all(isinstance(word, str) and word.strip() for word in words):
        raise RuleFileError(f"`{key}` must be a list of words")
    return tuple(word.strip() for word in words)


def _choice(key: str, value: object, choices: type[Choice]) -> Choice:
    try:
        return choices(str(value).strip().lower())
    except ValueError:
        raise RuleFileError(f"`{key}` is {value!r}, not one of {', '.join(each.value for each in choices)}") from None


def _refuse_unknown(what: str, names: Iterable[object], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            close = get_close_matches(str(name).lower(), known, n=1)
            hint = f"Did you mean `{close[0]}`?" if close else f"The {what}s are {', '.join(known)}."
            raise RuleFileError(f"unknown {what} `{name}`", hint=hint)
