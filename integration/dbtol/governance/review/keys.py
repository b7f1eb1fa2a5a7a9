"""The keys that a project declares for a table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from dbtol.model import Node

Key = tuple[str, ...]
_STRICT = {"where": None, "limit": None, "error_if": "!= 0", "fail_calc": "count(*)"}


def declared_keys(node: Node, tests: Iterable[Node]) -> list[Key]:
    """In lower case, the likeliest first. None is trusted until the warehouse has checked it."""
    keys = (tuple(name.strip().strip('"`[]').lower() for name in key) for key in _keys(node, tests))
    return list(dict.fromkeys(filter(None, keys)))


def tested_columns(passed: Iterable[Node]) -> set[str]:
    """Those that these tests of one table have just found unique and never null, in all its rows. In lower case."""
    found: dict[str | None, set[str]] = defaultdict(set)
    for node in passed:
        is_strict = all(node.config.get(key, default) == default for key, default in _STRICT.items())
        if is_strict and node.test and node.test.column and node.test.severity == "error" and not node.test.package:
            found[node.test.generic_name].add(node.test.column.lower())
    return found["unique"] & found["not_null"]


def _keys(node: Node, tests: Iterable[Node]) -> Iterator[Iterable[str]]:
    yield (each.name for each in node.columns if "primary_key" in each.constraints)
    configured = node.config.get("unique_key") or ()
    yield configured.split(",") if isinstance(configured, str) else map(str, configured)
    own = [each.test for each in tests if each.test and each.test.subject == node.unique_id]

    def columns_with(name: str) -> list[str]:
        tested = (each.column for each in own if each.generic_name == name and each.column)
        return [each.lower() for each in (*tested, *(each.name for each in node.columns if name in each.constraints))]

    unique, not_null = columns_with("unique"), columns_with("not_null")
    yield from ([each] for each in unique if each in not_null)
    for test in own:
        if test.generic_name == "unique_combination_of_columns":
            yield map(str, test.arguments.get("combination_of_columns") or ())
    yield from ([each] for each in unique)
