"""Which variables and vars are credentials, by their name or by the form of their value."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dbtol.dbt.project.jinja import Renderer
from dbtol.errors import ProjectError
from dbtol.secrets import MASK, VARIABLE_PREFIX, Secrets, is_wordlike
from dbtol.settings import Settings
from dbtol.settings.variables import names

# These match a name in lower case, with `_` between its words.
_CREDENTIAL_NAME = re.compile(
    r"(?:password|passwd|passphrase|secrets?|token|credentials?|creds)\d*(?:_|$)"
    r"|(?:api|access|account|private|secret|encryption|signing|license|master|hmac|aes)_?key\d*(?:_|$)"
    r"|_(?:pass|pwd|pw|pat)\d*$|(?:^|_)(?:salt|pepper|authorization)$"
)
_NAME_OF_A_SETTING = re.compile(
    r"(?:^|_)(?:use|using|is|has|enable|include|exclude|max|min|num)_"
    r"|_(?:path|file|dir|url|uri|endpoint|host|port|region|arn|name|user|username|type|method|mode|provider|backend"
    r"|column|col|field|table|model|source|relation|schema|database|dataset|identifier|alias|prefix|suffix|symbol"
    r"|address|enabled|required|count|limit|length|size|ttl|timeout|expiry|expiration|day|hour|minute|second|date|at"
    r"|version|filter|(?<!key_)id)s?$"
)
# `stripe_key` is a credential and `unique_key` is not. Only the value tells them apart.
_AMBIGUOUS_NAME = re.compile(r"(?:^|_)(?:key|auth|sas|pass|pwd)(?:_|$)")

_NO_VALUE = re.compile(r"(?i)true|false|yes|no|on|off|none|null|\d{0,3}|\W?")
_IDENTIFIER = re.compile(r"[a-z]+\d{0,4}(?:[_.][a-z]*\d{0,4})*|[A-Z]+\d{0,4}(?:[_.][A-Z]*\d{0,4})*")
_RANDOM = re.compile(r"(?=\D*\d)(?=[^a-zA-Z]*[a-zA-Z])(?!/.*\.)[\w+/=.%~-]{16,}")
_TOKEN = re.compile(
    r"(?<![\w-])(?:A[KS]IA[A-Z\d]{16}\b|AIza[\w-]{35}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+|dapi[a-f\d]{32}"
    r"|(?:gh[pousr]_|github_pat_|glpat-|xox[abps]-|[sr]k_(?:live|test)_|sk-|dbt[cu]_)(?=[\w-]{0,40}\d)[\w-]{20,})"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+|(?<=Bearer )[\w.+/=~-]{16,}"
)
# The first kinds of token may have `_` or `-` anywhere. The others have 16 letters and digits in a row.
_MIXED_TOKEN_MARKS = "AIza glpat- sk- dbtc_ dbtu_ Bearer".split()
_TOKEN_MARKS = (
    _MIXED_TOKEN_MARKS + "AKIA ASIA eyJ dapi ghp_ gho_ ghu_ ghs_ ghr_ _pat_ xox k_live_ k_test_ slack".split()
)
_ALPHANUMERIC_AS_A = bytes(ord("a" if bytes([each]).isalnum() else " ") for each in range(256))
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----([\sA-Za-z\d+/=\\]{40,})")
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
# Oracle's JDBC address and the MySQL address of Go programs.
_PASSWORD_IN_DSN = re.compile(r"""(?:jdbc:oracle:\w+:\w+/|:(?=[^\s:]{1,200}@tcp\())([^\s'"]{1,200})@""")
# From the `=` on, since a pattern that starts with a plain character is searched for quickly.
_PAIR = re.compile(
    r"""(?i)=(?<=[dntyge]=)(?:(?<=password=)|(?<=passwd=)|(?<=pwd=)|(?<=token=)|(?<=secret=)|(?<=key=)|(?<=\bsig=)"""
    r"""|(?<=signature=))(?:'([^']+)'|"([^"\n]+)"|\{([^{}\n]+)\}|([^\s&;'"]+))"""
)
_KEY_OF_A_PAIR = re.compile(r"""(?:(?P<separator>[;?&]) ?|(?P<start>^|['"]))?(?P<key>[\w-]+)$""")
_LONGEST_KEY = 64
_NEARBY = 500
_UP_TO_A_SEMICOLON = re.compile(r"""[^;'"\n]{1,200}(?=[;'"]|$)""")
_NEXT_PAIR = re.compile(r"[;&] ?\w[\w ]{0,40}=")
_COLUMN = re.compile(r"(?:\w+\.)?[A-Za-z_]+|\w+\.\w+|\d+")
# What code has in a credential's place: Jinja, a concatenation, a format's field or a pattern of LIKE.
_PLACEHOLDER = re.compile(r"\{[{%]|\|\||^\s|^(?:\$?\{\w+\}|<\w+>|%s|[%_]+)$")
# What SQL that takes URLs apart has there. A value ends at `&`, which cuts `[^&]+` short.
_REGEX = re.compile(r"\(?(?:\[\^|(?:\.|\\+[wSd]|\[[^\]]+\])[*+]\??\)?\$?)|.{0,10}\[\^[@:/]+\][*+]\)?")
_KEY_COLUMN = re.compile(r"(?i)[a-z_]\w*\.\w*(?:key|_id|_sk)")
_CONNECTION_STRING = re.compile(r"(?i)\b(?:host|server|dbname|user|uid|user id|data source)=")

# As in env_var(name ~ '_PASSWORD').
_BUILT_NAME = re.compile(r"""env_var\(([^(),]{0,200}?[~+%][^(),]{1,200})""")
_PART_OF_A_NAME = re.compile(r"""['"](?:%s)?(\w+)(?:%s)?\\*['"]""")

_PROJECT_FILES = (".sql", ".yml", ".yaml", ".py", ".md", ".jinja", ".j2", ".jinja2")
_NOT_THE_PROJECT = ("target", "logs", "node_modules")


def secrets_of(
    env: Mapping[str, str],
    *,
    variables: Mapping[str, Any] | None = None,
    project_dir: Path | None = None,
    used: Collection[str] = (),
    of_profile: Iterable[str] = (),
    public: Iterable[str] = (),
    in_names: Iterable[str] = (),
) -> Secrets:
    """All the secrets of dbt's environment, its vars and its profile.

    A shell may have GRAFANA_PASSWORD=admin, and a model `role = 'admin'`. So a value that could be an ordinary word
    counts only if its name is among `used`, or stands in a file of the project.
    """
    found: dict[str, set[str]] = defaultdict(set)
    for name, value in env.items():
        if not name.startswith(VARIABLE_PREFIX):
            found[name].update(value for _, value in _credentials(name, value, env))
    renderer = Renderer(variables or {}, env)
    for name, raw in (variables or {}).items():
        for key, value in _credentials(str(name), raw, env, renderer):
            found[str(name)].add(value)
            found[key].add(value)
    words = {value for values in found.values() for value in values if is_ordinary(value)}
    doubtful = {name for name, values in found.items() if values & words} - set(used)
    in_files = _names_in_files(doubtful, project_dir)
    for name in doubtful - in_files.keys():
        found[name] -= words
    recased = {value for name, values in found.items() if in_files.get(name, True) for value in values & words}
    found["profiles.yml"] = set(of_profile)
    named = {name: values for name, values in found.items() if values}
    words -= found["profiles.yml"]
    return Secrets(named=named, words=words, recased=recased, public=public, in_names=in_names, env=env)


def credentials_of(name: str, value: str, env: Mapping[str, str]) -> set[str]:
    """What would be secret if the variable or var had this value."""
    return {each for _, each in _credentials(name, value, env)}


def may_change_case(name: str, code: str) -> bool:
    """It cannot where a file without macros or blocks only prints the variable, as in `{{ env_var('NAME') }}`."""
    printed = re.findall(rf"""\{{\{{-?\s*(?:env_)?var\(\W+{re.escape(name)}\b[^()]*\)\s*-?\}}\}}""", code)
    return "{%" in code or "vars" in code or len(printed) < code.count(name)


def is_credential_name(name: str, env: Mapping[str, str] = os.environ) -> bool:
    if name.startswith(VARIABLE_PREFIX):
        return True
    if (chosen := _chosen_by_user(name, env)) is not None:
        return chosen
    words = _snake_case(name)
    return bool(_CREDENTIAL_NAME.search(words)) and not _NAME_OF_A_SETTING.search(words)


def may_be_random_credential(name: str, env: Mapping[str, str] = os.environ) -> bool:
    """Whether only a random value would make it a credential, and it is not set to anything else."""
    is_ambiguous = _AMBIGUOUS_NAME.search(words := _snake_case(name)) and not _NAME_OF_A_SETTING.search(words)
    is_open = bool(is_ambiguous) and name != "PWD" and _chosen_by_user(name, env) is None
    return is_open and (name not in env or _is_random(env[name]))


def built_names(code: str) -> list[str]:
    """Patterns such as `*_PASSWORD*`, for the credentials whose names Jinja builds from parts."""
    parts = (part for argument in _BUILT_NAME.findall(code) for part in _PART_OF_A_NAME.findall(argument))
    return [f"*{part}*" for part in parts if is_credential_name(part)]


def credentials_by_form(text: str) -> Iterator[str]:
    """Well-known kinds of token, private keys, and the passwords in URLs and connection strings."""
    found = [*_PRIVATE_KEY.findall(text), *_PASSWORD_IN_URL.findall(text)]
    if "jdbc:oracle:" in text or "@tcp(" in text:
        found += _PASSWORD_IN_DSN.findall(text)
    if _may_have_token(text):
        found += _TOKEN.findall(text)
    found += filter(None, (_credential_of_pair(pair, text) for pair in _PAIR.finditer(text)))
    for value in found:
        if MASK not in value and not _PLACEHOLDER.search(value) and not _REGEX.fullmatch(value):
            yield from (value, unquote(value))


def _may_have_token(text: str) -> bool:
    """Many times quicker than the pattern, which all of a project's code would otherwise go through."""
    has_long_word = b"a" * 16 in text.encode(errors="replace").translate(_ALPHANUMERIC_AS_A)
    return any(map(text.__contains__, _TOKEN_MARKS if has_long_word else _MIXED_TOKEN_MARKS))


def _credential_of_pair(pair: re.Match[str], text: str) -> str | None:
    """SQL has `a.token=b.token` too. So a value counts if it looks random, or stands in a list of settings."""
    value: str = pair[pair.lastindex or 0]
    before = _KEY_OF_A_PAIR.search(text, max(0, pair.start() - _LONGEST_KEY), pair.start())
    assert before is not None
    key, is_bare = _snake_case(before["key"]), pair[4] is not None
    if _is_random(value):
        return None if key == "unique_key" or (is_bare and _KEY_COLUMN.fullmatch(value)) else value
    if not is_bare and _ends_a_literal(pair, text):
        return None
    if not (_CREDENTIAL_NAME.search(key) or key.endswith(("pwd", "sig", "signature"))) or _NO_VALUE.fullmatch(value):
        return None
    if before["separator"] == ";" and is_bare and (whole := _UP_TO_A_SEMICOLON.match(text, pair.start() + 1)):
        return whole[0].rstrip()  # It may have spaces.
    is_first = before["start"] is not None and (_NEXT_PAIR.match(text, pair.end()) or not _COLUMN.fullmatch(value))
    if before["separator"] or is_first:
        return value
    nearby = text[max(0, pair.start() - _NEARBY) : pair.end() + _NEARBY]
    return value if key.endswith(("password", "passwd", "pwd")) and _CONNECTION_STRING.search(nearby) else None


def _ends_a_literal(pair: re.Match[str], text: str) -> bool:
    """As in `split_part(url, '?token=', 2)`, where the quote after `=` opens no value."""
    quote, following = pair[0][1], pair[0][2]
    line = text[max(0, pair.start() - _NEARBY) : pair.start()].rpartition("\n")[2]
    return quote != "{" and following in ",)+~:" and line.count(quote) % 2 == 1


def _credentials(
    name: str, value: Any, env: Mapping[str, str], renderer: Renderer | None = None
) -> Iterator[tuple[str, str]]:
    """Each with the innermost key that it stands under."""
    if _chosen_by_user(name, env) is False:
        return
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _credentials(name if _chosen_by_user(name, env) else str(key), inner, env, renderer)
    elif isinstance(value, list):
        for inner in value:
            yield from _credentials(name, inner, env, renderer)
    else:
        text = str(value)
        with suppress(ProjectError):  # Only a model's context may be able to render it.
            text = renderer.render(text) if renderer else text
        is_named = is_credential_name(name, env) and not _NO_VALUE.fullmatch(text.strip())
        if is_named or (_AMBIGUOUS_NAME.search(_snake_case(name)) and _is_random(text) and name != "PWD"):
            yield name, text
        yield from ((name, each) for each in credentials_by_form(text))
        if text.lstrip().startswith("{"):  # such as a service account's key
            with suppress(ValueError, RecursionError):
                yield from _credentials(name, json.loads(text), env)


def _chosen_by_user(name: str, env: Mapping[str, str]) -> bool | None:
    patterns = names(env.get(Settings.secret_names.name, "").lower())
    matching = [each for each in patterns if fnmatchcase(name.lower(), each.removeprefix("!"))]
    return not any(each.startswith("!") for each in matching) if matching else None


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z\d]+", "_", name).lower()


def is_ordinary(value: str) -> bool:
    return is_wordlike(value) or bool(_IDENTIFIER.fullmatch(value))


def _is_random(value: str) -> bool:
    return bool(_RANDOM.fullmatch(value)) and not _IDENTIFIER.fullmatch(value)


def _names_in_files(wanted: set[str], project_dir: Path | None) -> dict[str, bool]:
    """Each with whether Jinja may change the case of its value."""
    found: dict[str, bool] = {}
    if not wanted or project_dir is None:
        return found
    quoted = re.compile(rf"""['"]({"|".join(map(re.escape, wanted))})\\?['"]""")
    for path in _project_files(project_dir):
        with suppress(OSError), open(path, "rb") as file:
            if b"var" in (content := file.read()):
                for name in set(quoted.findall(code := content.decode(errors="replace"))):
                    found[name] = found.get(name) or may_change_case(name, code)
                for pattern in built_names(code):
                    found |= {name: True for name in wanted if fnmatchcase(name, pattern)}
    return found


def _project_files(project_dir: Path) -> Iterator[str]:
    seen = set()
    # dbt installs a local package as a link, which may lead back to the project.
    for folder, inner, files in os.walk(project_dir, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            inner.clear()
            continue
        seen.add(real)
        if "dbt_project.yml" in files or "pyvenv.cfg" in files:
            skipped = inner if "pyvenv.cfg" in files else _NOT_THE_PROJECT
            inner[:] = [name for name in inner if name not in skipped and not name.startswith(".")]
        yield from (os.path.join(folder, name) for name in files if name.endswith(_PROJECT_FILES))
