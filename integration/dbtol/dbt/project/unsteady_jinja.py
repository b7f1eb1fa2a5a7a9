"""Whether two parses of the same files and variables may differ, as they do where a table is named after the date."""

import re
from collections.abc import Collection

_UNSTEADY = re.compile(
    r"run_started_at|invocation_id|thread_id|py_current_timestring|\|\s*random"
    # Not `dbt_modules`, which many projects still list in `clean-targets`.
    r"|modules(?<!\wmodules)\b(?!\.re\b|\.itertools\b)"
    # dependencies.yml's list of other projects, whose models dbt fetches.
    r"|projects:"
)
_MACRO_NAME = re.compile(r"\{%-?\s*(?:macro|test)\s+(?:\w+?__)?(?:test_)?(\w+)")
_CALLED_BY_DBT = re.compile(r"generate_\w+_(?:name|alias)")


def is_unsteady(macro_files: Collection[str], other_files: Collection[str]) -> bool:
    """Given the files' texts. A macro counts only if it may be called: dbt_utils has one that tells the time."""
    others, steady = "\0".join(other_files), set(macro_files)
    cause = _UNSTEADY
    while not cause.search(others):
        affected = set(filter(cause.search, steady))
        names = {name for text in affected for name in _MACRO_NAME.findall(text)}
        if not names:
            return False
        if any(map(_CALLED_BY_DBT.fullmatch, names)):
            break
        steady -= affected
        cause = re.compile("|".join(names))
    return True
