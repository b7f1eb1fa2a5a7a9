"""Finds a `meta` with `.inf` or `.nan` before dbt starts.

dbt Core v1 puts a node's `meta` into each of its log events, and cannot write these numbers as JSON. It prints a
warning in place of each line. Under --warn-error, 1.12 raises that warning in a worker thread, and then never ends.
"""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dbtol.dbt.project.project_file import read_yaml
from dbtol.dbt.project.source_files import package_dirs, source_paths, source_text
from dbtol.errors import ProjectError

_NON_FINITE = re.compile(r"\.(?:inf|Inf|INF|nan|NaN|NAN)\b")


def file_with_non_finite_meta(project_dir: Path, env: Mapping[str, str]) -> Path | None:
    """The first such YAML file of the project or its packages."""
    for root in (project_dir, *package_dirs(project_dir, env)):
        for path in source_paths(root, env, (".yml", ".yaml")):
            with suppress(OSError, ProjectError):  # dbt reports a broken file itself.
                if _NON_FINITE.search(source_text(path)) and _has_non_finite(read_yaml(Path(path)), in_meta=False):
                    return Path(path)
    return None


def _has_non_finite(value: Any, *, in_meta: bool) -> bool:
    if isinstance(value, Mapping):
        return any(_has_non_finite(each, in_meta=in_meta or key in ("meta", "+meta")) for key, each in value.items())
    if isinstance(value, list):
        return any(_has_non_finite(each, in_meta=in_meta) for each in value)
    return in_meta and isinstance(value, float) and not math.isfinite(value)
