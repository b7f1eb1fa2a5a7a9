"""Which values are private, by where they come from.

A value from outside the repository is private until shown harmless. Text in the repository is ordinary, unless it is
plainly named as a credential or has the form of one.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from dbtol.secrets.masking import MASK, VARIABLE_PREFIX, Kind, Secrets
from dbtol.secrets.values import credentials_by_form, is_random, is_wordlike, private_parts, terms_of
from dbtol.settings import Settings
from dbtol.settings.variables import names

# Starts the name that a credential in the repository goes by. To know a variable's default is not to know its value.
TYPED_PREFIX = "typed:"
# Among the variables that a node reads, it stands for a var that only the command line can have given.
GIVEN_VARS = "--vars"

# These match a name in lower case, with `_` between its words.
_CREDENTIAL_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|secrets?|token|credentials?|creds)\d*(?:_|$)"
    r"|(?:api|access|private|secret|encryption|signing|license|hmac|aes)_?key\d*(?:_|$)"
    r"|(?:(?<!by)(?<!com)pass|_(?:pwd|pw|pat))\d*$|(?:^|_)(?:salt|pepper|authorization)\d*$"
)
# Which of several it is, as in `hash_salt_v2`, does not change what it is.
_QUALIFIERS = re.compile(
    r"(?:_(?:v?\d+|prod(?:uction)?|prd|dev(?:elopment)?|stg|stag(?:e|ing)|test|qa|uat|ci|old|new|current|value))+$"
)
_NAME_OF_A_SETTING = re.compile(
    r"(?:^|_)(?:use|using|is|has|enable|include|exclude|max|min|num)_"
    r"|_(?:path|file|dir|url|uri|endpoint|host|port|region|arn|name|user|username|type|method|mode|provider|backend"
    r"|column|col|field|table|model|source|relation|schema|database|dataset|identifier|alias|prefix|suffix|symbol"
    r"|address|enabled|required|count|limit|length|size|ttl|timeout|expiry|expiration|day|hour|minute|second|date|at"
    r"|version|filter|(?<!key_)id)s?$"
)
# `stripe_key` is a credential and `unique_key` is not. Only a random value tells them apart.
_AMBIGUOUS_NAME = re.compile(r"(?:^|_)(?:key|auth|sas|pass|salt)(?:_|$)")
_NO_VALUE = re.compile(r"(?i)true|false|yes|no|on|off|none|null|\d{0,3}|\W?")

# In YAML and JSON, a quote may be escaped or doubled.
_CALL = re.compile(r"""var\((?:\s|\\+[nrt])*(?:\w+\s*=\s*)?(\\*"|''|')([\w:.-]+)\1(?=(?:\s|\\+[nrt])*[,)])""")
# As in var('crm').password.
_KEY_OF_A_VAR = re.compile(r"""\s*\)(?:\.|\[\\*['"])(\w+)""")
# As in env_var(name) and env_var(system ~ '_PASSWORD').
_BUILT_NAME = re.compile(
    r"""env_var\((?!(?:\s|\\+[nrt])*(?:\w+\s*=\s*)?[\\'"]+\w+[\\'"]+(?:\s|\\+[nrt])*[,)])([^(),]{0,200})"""
)
_DEFAULT = re.compile(
    r"""(?:\s*,\s*(?:default\s*=\s*)?(?:env_)?var\(\s*['"][\w:.-]+['"])*  # Another variable may come first.
    (?: \s*,\s*(?:default\s*=\s*)?
      | (?:\s*,\s*(?:''|""|[Nn]one))? \s*\)+\s* (?:or\s+ | \|\s*(?:default|d)\(\s*)
    ) ('(?:[^'\\]|\\.)+'|"(?:[^"\\]|\\.)+"|\d+)""",
    re.VERBOSE,
)
_LONGEST_CALL = 5000
_FILES_AT_ONCE = 20
_FEW_PARTS = 50
_ESCAPE = re.compile(r"""\\([\\'"n])""")


class ProjectSecrets(Secrets):
    """It starts with the credentials of dbt's environment. `read_code` adds what the project's files tell."""

    def __init__(
        self,
        env: Mapping[str, str],
        *,
        given_vars: Mapping[str, Any] | None = None,
        adapter: str = "",
        public: Iterable[str] = (),
    ) -> None:
        """`given_vars` are those of --vars, or None if they are not known."""
        super().__init__(adapter=adapter, public=public)
        self._env = env
        self._knows_vars = given_vars is not None
        # The files that read a variable.
        self.code_with_variables = ""
        # Those, and for a run that is over, the others too.
        self._code = ""
        self._given_vars = {str(name): value for name, value in (given_vars or {}).items()}
        for name, value in env.items():
            if name.startswith(VARIABLE_PREFIX) and value.strip():
                self.variables[name] = value
                self.add(value, name, any_case=True)
            # A shell may have GRAFANA_PASSWORD=admin, and a model `role = 'admin'`. So words wait for a sign of use.
            for key, credential in self._credentials(name, value):
                if not is_wordlike(credential):
                    self.add(credential, name, key)
        self.add_vars(self._given_vars)

    def add_vars(self, variables: Mapping[str, Any]) -> None:
        """The credentials among them. A value with Jinja is left to `read_code`."""
        for name, value in variables.items():
            for key, credential in self._credentials(str(name), value):
                if "{{" not in credential:
                    self.add(credential, str(name), key, any_case=True)

    def read_code(self, texts: Iterable[str], *, is_rendered: bool = False) -> None:
        """`texts` are files of the project, or of its packages. `is_rendered` is for text that may hold values too."""
        code = "\0".join(self.read_forms(texts))
        if not is_rendered:
            self.code_with_variables += code
            self._code += "\0" + code
        read = {name for name, _ in variables_in(code)}
        if built := reads_any_variable(code):
            # It may read any variable. Only for a word do we ask for a sign that it does.
            patterns = built_names(code)
            read.update(name for name in self._env if name in code or any(fnmatchcase(name, p) for p in patterns))
        self.read_variables(read | self._given_vars.keys())
        for name in self._env.keys() - read if built else ():
            self.add_outside(name, self._env[name])
        self._read_defaults(code)

    def read_code_of_replay(self, texts: Iterable[str]) -> None:
        """Keeps all of the text, since a value that a replay lacks is guessed from what the code does not have."""
        texts = list(texts)
        self._code += "\0".join(["", *(text for text in texts if "var(" not in text)])
        self.read_code(texts)

    def add_public(self, names: Iterable[str]) -> None:
        self._public_text += "\0" + "\0".join(names).lower()

    def read_forms(self, texts: Iterable[str]) -> list[str]:
        """Adds the credentials that their form gives away. Returns the texts that read a variable."""
        texts, with_calls = iter(texts), []
        while batch := list(islice(texts, _FILES_AT_ONCE)):
            for value, context in credentials_by_form("\n".join(batch)):
                self._add_typed(value, "", context)
            with_calls += [text for text in batch if "var(" in text]
        return with_calls

    def add_names_of_tables(self, variables: Iterable[str]) -> None:
        """The profile builds names from these secret variables, so they are masked there whatever they look like."""
        for name in variables:
            self.add(self._env.get(name, ""), name, kind=Kind.CREDENTIAL)

    def has_values_in(self, variables: Iterable[str], text: str) -> bool:
        """A variable may have changed since the run, so its value counts only if the run's own text has it."""
        wanted = set(variables) - ({GIVEN_VARS} if self._knows_vars else set())
        judged = [self._env.get(name, "") for name in wanted if _chosen_by_user(name, self._env) is not False]
        return all(len(value) > 1 and re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", text) for value in judged)

    def read_variables(self, read: Collection[str]) -> None:
        """For the variables and vars that the project reads."""
        for values in (self._env, self._given_vars):
            for name in values.keys() & read:
                self.add_vars({name: values[name]})
                self.add_outside(name, values[name])

    def add_outside(self, name: str, value: Any) -> None:
        """What the project's code or the profile's names have too is not from outside."""
        texts = self._texts(name, value, with_keys=True)
        parts = {(key, part) for key, text in texts if MASK not in text for part in private_parts(text)}
        # A search for each of a large project's literals would take quadratic time.
        typed = set(terms_of(self._code)) if len(parts) > _FEW_PARTS else set()
        for key, part in parts:
            if part not in typed and not self._is_in_code(part) and part.lower() not in self._public_text:
                self.add(part, name, key, kind=Kind.OUTSIDE)

    def _is_in_code(self, text: str) -> bool:
        return text in self._code and bool(re.search(rf"{re.escape(text)}(?!\w)(?<!\w.{{{len(text)}}})", self._code))

    def _read_defaults(self, code: str) -> None:
        seen = set()
        for call in _CALL.finditer(code):
            quote, name = call.groups()
            rest = code[call.end() : call.end() + _LONGEST_CALL]
            default = _DEFAULT.match(rest.replace(quote, quote[-1]))  # without the escapes of the string around it
            if default and (context := name + quote[-1] + default[0]) not in seen:
                seen.add(context)
                for reading in _readings(default[1]):
                    for _, value in self._credentials(name, reading):
                        self._add_typed(value, name, context)

    def _add_typed(self, value: str, variable: str, context: str) -> None:
        """`variable` is the one whose default it is, if any."""
        if MASK in value or "{{" in value:
            return
        is_overridden = variable in self._env or variable in self._given_vars
        if is_wordlike(value) and (is_overridden or not variable):
            self.add_in_context(value, context)
            return
        self.add(value, *([] if is_overridden else [TYPED_PREFIX + variable]), any_case=True)
        # dbt names a test after its arguments.
        if not is_wordlike(in_a_name := re.sub(r"[^0-9a-zA-Z_]+", "_", value).strip("_")):
            self.add(in_a_name)

    def _credentials(self, name: str, value: Any) -> Iterator[tuple[str, str]]:
        for key, text in self._texts(name, value):
            is_named = is_credential_name(key, self._env) and not _NO_VALUE.fullmatch(text.strip())
            if is_named or (is_random(text) and private_parts(text) and _AMBIGUOUS_NAME.search(_snake_case(key))):
                yield key, text
            yield from ((key, each) for each, _ in credentials_by_form(text))

    def _texts(self, name: str, value: Any, *, with_keys: bool = False) -> Iterator[tuple[str, str]]:
        """Each with the innermost key that it stands under. JSON counts as what it holds."""
        chosen = _chosen_by_user(name, self._env)
        if chosen is False:
            return
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            if is_credential_name(name, self._env):
                yield name, value
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        if isinstance(value, Mapping):
            for key, inner in value.items():
                yield from [(name, str(key))] if with_keys else ()
                yield from self._texts(name if chosen else str(key), inner, with_keys=with_keys)
        elif isinstance(value, list):
            for inner in value:
                yield from self._texts(name, inner, with_keys=with_keys)
        else:
            yield name, str(value)


def variables_in(code: str) -> Iterator[tuple[str, str]]:
    """The names that it reads, each with its origin: `env`, GIVEN_VARS for a var with no default, or nothing."""
    for call in _CALL.finditer(code):
        is_env, has_default = code.endswith("env_", 0, call.start()), not code.startswith(")", call.end())
        yield call[2], "env" if is_env else "" if has_default else GIVEN_VARS
        if key := _KEY_OF_A_VAR.match(code, call.end()):
            yield key[1], ""


def is_credential_name(name: str, env: Mapping[str, str]) -> bool:
    if name.startswith(VARIABLE_PREFIX):
        return True
    if (chosen := _chosen_by_user(name, env)) is not None:
        return chosen
    words = _QUALIFIERS.sub("", _snake_case(name))
    return bool(_CREDENTIAL_NAME.search(words)) and not _NAME_OF_A_SETTING.search(words)


def reads_any_variable(code: str) -> bool:
    return bool(_BUILT_NAME.search(code))


def built_names(code: str) -> list[str]:
    """Patterns such as `*_PASSWORD*`, for the credentials whose names Jinja builds from parts."""
    parts = re.findall(r"""['"](?:%s)?(\w+)(?:%s)?\\*['"]""", " ".join(_BUILT_NAME.findall(code)))
    return [f"*{part}*" for part in parts if is_credential_name(part, {})]


def _chosen_by_user(name: str, env: Mapping[str, str]) -> bool | None:
    patterns = names(env.get(Settings.secret_names.name, "").lower())
    matching = [each for each in patterns if fnmatchcase(name.lower(), each.removeprefix("!"))]
    return not any(each.startswith("!") for each in matching) if matching else None


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z\d]+", "_", name).lower()


def _readings(literal: str) -> set[str]:
    """As typed, and after YAML and then Jinja have read its backslashes."""
    readings = [literal if literal.isdigit() else literal[1:-1]]
    for _ in range(2):
        readings.append(_ESCAPE.sub(lambda found: "\n" if found[1] == "n" else found[1], readings[-1]))
    return set(readings)
