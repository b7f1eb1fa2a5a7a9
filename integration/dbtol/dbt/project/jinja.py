"""The Jinja that dbt allows in dbt_project.yml and profiles.yml, and simple macros."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import yaml

from dbtol.errors import ProjectError
from dbtol.secrets import MASK, VARIABLE_PREFIX

if TYPE_CHECKING:
    from jinja2 import Environment, Template

_UNSET: Any = object()


class Renderer:
    def __init__(self, variables: Mapping[str, Any], env: Mapping[str, str], *, mask_secrets: bool = False) -> None:
        self._variables = variables
        self._env = env
        self._mask_secrets = mask_secrets
        # The secret variables that rendering has masked, set or not.
        self.secrets_used: set[str] = set()

    def render(self, value: Any) -> Any:
        """Mappings render a value only when it is looked up, so a key that nobody needs may be broken."""
        if isinstance(value, dict):
            return _Lazy(value, self.render)
        if isinstance(value, list):
            return [self.render(each) for each in value]
        if not isinstance(value, str) or not any(mark in value for mark in ("{{", "{%", "{#")):
            return value
        try:
            return _template(value).render(env_var=self._env_var, var=self._var)
        except ProjectError:
            raise
        except Exception as error:  # A template is the user's code, and can raise anything.
            raise ProjectError(f"its Jinja does not render: {error}") from error

    def _env_var(self, var: str, default: Any = _UNSET) -> Any:
        is_missing = var not in self._env and default is _UNSET
        if self._mask_secrets and var.startswith(VARIABLE_PREFIX) and (is_missing or self._env.get(var)):
            self.secrets_used.add(var)
            return MASK
        if is_missing:
            raise ProjectError(f"it needs the variable {var}, which is not set")
        return self._env.get(var, default)

    def _var(self, var_name: str, default: Any = _UNSET) -> Any:
        if var_name not in self._variables and default is _UNSET:
            raise ProjectError(f"it needs var('{var_name}'), which --vars does not give")
        return self.render(self._variables.get(var_name, default))


def call_macro(name: str, code: str, *arguments: Any) -> str:
    """The result of a macro that needs nothing but its arguments."""

    def give_back(value: Any) -> None:
        raise _MacroReturn(value)

    try:
        return str(getattr(_template(code).make_module({"return": give_back}), name)(*arguments))
    except _MacroReturn as returned:
        return str(returned.args[0])
    except Exception as error:  # A macro is the user's code, and can raise anything.
        raise ProjectError(f"the macro {name} does not render outside dbt: {error}") from error


class _MacroReturn(Exception):
    """dbt's `return()`, which ends a macro."""


class _Lazy(Mapping[str, Any]):
    def __init__(self, raw: Mapping[str, Any], render: Callable[[Any], Any]) -> None:
        self._raw = raw
        self._render = render

    def __getitem__(self, key: str) -> Any:
        return self._render(self._raw[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._raw)

    def __len__(self) -> int:
        return len(self._raw)


@cache
def _template(text: str) -> "Template":
    return _environment().from_string(text)


@cache
def _environment() -> "Environment":
    import datetime
    import itertools
    import re

    from jinja2.sandbox import SandboxedEnvironment

    environment = SandboxedEnvironment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
    # These only tell dbt which type to make of the text, and we need the text.
    environment.filters |= dict.fromkeys(("as_text", "as_bool", "as_native", "as_number"), lambda value: value)
    environment.globals |= {
        "fromjson": _or_default(json.loads),
        "tojson": _or_default(json.dumps),
        "fromyaml": _or_default(yaml.safe_load),
        "toyaml": _or_default(yaml.safe_dump),
        "local_md5": lambda text: hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(),
        "modules": {"datetime": datetime, "re": re, "itertools": itertools},
        "set": set,
        "zip": zip,
    }
    return environment


def _or_default(convert: Callable[[Any], Any]) -> Callable[..., Any]:
    def converted(value: Any, default: Any = None) -> Any:
        with suppress(ValueError, TypeError, yaml.YAMLError):
            return convert(value)
        return default

    return converted
