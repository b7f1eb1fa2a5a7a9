"""A setting is a variable's name, a parser and a default."""

import logging
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from dbtol.messages import log

T = TypeVar("T")
Word = TypeVar("Word", bound=str)


class Setting(Generic[T]):
    def __init__(self, name: str, parse: Callable[[str], T], default: T) -> None:
        self.name = name
        self._parse = parse
        self._default = default
        self._warned = False

    def get(self) -> T:
        """A mistyped value must not stop dbt, so it gives one warning and the default."""
        text = os.environ.get(self.name, "").strip()
        try:
            return self._parse(text) if text else self._default
        except ValueError as error:
            if not self._warned:
                log.warning("ignoring %s: %s", self.name, error)
            self._warned = True
            return self._default


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "t", "yes", "y", "on", "1", "false", "f", "no", "n", "off", "0"):
        raise ValueError(f"{text!r} is neither true nor false")
    return text.lower() in ("true", "t", "yes", "y", "on", "1")


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ValueError(f"{text!r} is not a number of zero or more")
    return value


def one_of(*words: Word) -> Callable[[str], Word]:
    def parse(text: str) -> Word:
        if text.lower() not in words:
            raise ValueError(f"{text!r} is not one of {', '.join(words)}")
        return next(word for word in words if word == text.lower())

    return parse


def names(text: str) -> frozenset[str]:
    return frozenset(text.translate(str.maketrans(",;[]\"'", "      ")).split())


def level(text: str) -> int:
    value = int(text) if text.isdigit() else logging.getLevelName(text.upper())
    if not isinstance(value, int):
        raise ValueError(f"{text!r} is not a level such as DEBUG, INFO, WARNING or ERROR")
    return value


def path(text: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(text)))
