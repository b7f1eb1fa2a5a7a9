"""Answers that are kept until their environment changes."""

import threading
from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary, ref

from dbtol.catalog.environment_view import Catalog, EnvironmentView
from dbtol.catalog.projects.environments import list_projects

P = ParamSpec("P")
T = TypeVar("T")

_KEPT = 16
_prepared: list[Callable[[EnvironmentView], object]] = []


def per_view(function: Callable[Concatenate[EnvironmentView, P], T]) -> Callable[Concatenate[EnvironmentView, P], T]:
    """Keeps the latest answers for as long as the view lives. An answer must not hold the view."""
    caches: WeakKeyDictionary[EnvironmentView, Callable[..., T]] = WeakKeyDictionary()
    lock = threading.Lock()

    def cache_for(view: "ref[Any]") -> Callable[..., T]:
        def call(*arguments: Hashable, **named: Hashable) -> T:
            return function(view(), *arguments, **named)  # type: ignore[arg-type]

        return lru_cache(_KEPT)(call)

    @wraps(function)
    def cached(view: EnvironmentView, /, *arguments: P.args, **named: P.kwargs) -> T:
        with lock:
            cache = caches.get(view) or caches.setdefault(view, cache_for(ref(view)))
        return cache(*arguments, **named)

    return cached


def prepared(function: Callable[[EnvironmentView], T], *, first: bool = False) -> Callable[[EnvironmentView], T]:
    """As `per_view`, and worked out after each run, before anyone asks."""
    answer, lock = per_view(function), threading.Lock()

    @wraps(function)
    def cached(view: EnvironmentView) -> T:
        with lock:  # Whoever asks meanwhile waits for it. Working it out twice would take twice as long.
            return answer(view)

    _prepared.insert(0 if first else len(_prepared), cached)
    return cached


def prepare(catalog: Catalog, *, only_first: bool = False) -> None:
    for project in list_projects(catalog.database):
        if environment := project.main_environment:
            view = catalog.view_of(environment)
            for function in _prepared[:1] if only_first else _prepared:
                function(view)
