"""Credentials that are typed into a project's code: the defaults of `env_var()` and `var()`, and known forms."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from dbtol.dbt.options import Options
from dbtol.dbt.project.credential_detection import credentials_by_form, credentials_of, is_ordinary, may_change_case
from dbtol.dbt.project.source_files import package_dirs_of_run, source_texts
from dbtol.model import Node
from dbtol.secrets import MASK, Secrets

# Starts the name that a typed credential goes by. To know a variable's default is not to know its value.
TYPED_PREFIX = "typed:"

# In YAML and JSON, a quote may be escaped or doubled.
_CALL = re.compile(r"""var\(\s*(?:\w+\s*=\s*)?(\\*"|''|')([\w:.-]+)\1(?=\s*(?:,|\)\s*(?:or\b|\|)))""")
_LITERAL = r"""'(?:[^'\\]|\\.)+'|"(?:[^"\\]|\\.)+"|\d+"""
_DEFAULT = re.compile(
    rf"""(?:\s*,\s*(?:default\s*=\s*)?(?:env_)?var\(\s*['"][\w:.-]+['"])*  # Another variable may come first.
    (?: \s*,\s*(?:default\s*=\s*)?
      | (?:\s*,\s*(?:''|""|[Nn]one))? \s*\)+\s* (?:or\s+ | \|\s*(?:default|d)\(\s*)
    ) ({_LITERAL})""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"""\\([\\'"n])""")
# What dbt replaces when it names a test after its arguments.
_NOT_IN_A_NAME = re.compile(r"[^0-9a-zA-Z_]+")
_LONGEST_CALL = 5000
# What stands before a word where it is typed as a credential.
_BEFORE_A_DEFAULT = r"""var\([^()]{{0,20}}{name}[^{{}}]{{1,100}}?['"]"""
_BEFORE_A_PASSWORD = (
    r"""://[^/:@\s]{0,200}:|(?i:password|passwd|pwd|key|secret|token|sig|signature)=['"{]?"""
    r"|oracle:\w+:\w+/|:(?=[^\s:]{1,200}@tcp\()"
)


class Typed(NamedTuple):
    value: str
    # The variable whose default it is, if any.
    variable: str = ""
    may_change_case: bool = False


def typed_in_project(project_dir: Path, env: Mapping[str, str]) -> set[Typed]:
    """Without its packages."""
    return _typed_in(source_texts(project_dir, env), env)


def typed_in_packages(project_dir: Path, options: Options) -> set[Typed]:
    folders = package_dirs_of_run(project_dir, options)
    return {each for folder in folders for each in typed_in_project(folder, options.env)}


def typed_in_nodes(nodes: Iterable[Node], env: Mapping[str, str]) -> set[Typed]:
    """As far as a manifest that was read in detail keeps the code."""

    def texts(node: Node) -> Iterator[str]:
        yield node.raw_sql
        settings = [node.config, node.unrendered_config, node.test and node.test.arguments]
        yield msgspec.json.encode(settings, enc_hook=dict).decode()

    return _typed_in({text for node in nodes for text in texts(node)}, env)


def add_typed(secrets: Secrets, found: Collection[Typed]) -> None:
    """A default that its variable overrides is in no SQL, so an ordinary word is masked only where it is typed."""
    if not found:
        return
    values, named, places = set(), defaultdict(set), defaultdict(set)
    for value, variable, _ in found:
        is_overridden = secrets.has_variable(variable)
        if not is_ordinary(in_a_tests_name := _NOT_IN_A_NAME.sub("_", value).strip("_")):
            values.add(in_a_tests_name)
        if is_ordinary(value) and not variable:
            places[value].add(_BEFORE_A_PASSWORD)
        elif is_ordinary(value) and is_overridden:
            places[value].add(_BEFORE_A_DEFAULT.format(name=re.escape(variable)))
        elif is_overridden:
            values.add(value)
        else:
            named[TYPED_PREFIX + variable].add(value)
    secrets.add(
        values,
        named=named,
        words={each.value for each in found if is_ordinary(each.value)},
        recased={each.value for each in found if each.may_change_case},
        words_after={word: "|".join(sorted(before)) for word, before in places.items()},
    )


def with_typed(secrets: Secrets, found: Collection[Typed]) -> Secrets:
    more = copy(secrets)
    add_typed(more, found)
    return more


def without_typed(code: str, env: Mapping[str, str]) -> str:
    found = _typed_in([code], env)
    return with_typed(Secrets(), found).text(code) if found else code


def _typed_in(texts: Iterable[str], env: Mapping[str, str]) -> set[Typed]:
    found: set[Typed] = set()

    @cache
    def credentials(name: str, literal: str) -> set[str]:
        values = {each for reading in _readings(literal) for each in credentials_of(name, reading, env)}
        return {value for value in values if MASK not in value and "{{" not in value}

    for text in texts:
        found.update(map(Typed, credentials_by_form(text)))
        for call in _CALL.finditer(text):
            quote, name = call.groups()
            if default := _DEFAULT.match(_unquoted(text[call.end() : call.end() + _LONGEST_CALL], quote)):
                found.update(Typed(each, name, may_change_case(name, text)) for each in credentials(name, default[1]))
    return found


def _unquoted(text: str, quote: str) -> str:
    """Without the escapes of the string that holds the call, as the quote around the call's name shows them."""
    return text.replace(quote, quote[-1]) if len(quote) > 1 else text


def _readings(literal: str) -> set[str]:
    """As typed, and after YAML and then Jinja have read its backslashes."""
    readings = [literal if literal.isdigit() else literal[1:-1]]
    for _ in range(2):
        readings.append(_ESCAPE.sub(lambda found: "\n" if found[1] == "n" else found[1], readings[-1]))
    return set(readings)
