"""Whether a run had `--empty` or `--sample`, with which dbt reads none or only some of its inputs' rows."""

import re
from collections.abc import Iterable

from dbtol.dbt.installed_version import Installation
from dbtol.dbt.options import Options
from dbtol.model import Kind, NodeResult, Project
from dbtol.model.run import RowLimit

# The commands of dbt Core v1 that heed each flag's variable. `test` has neither flag there.
_EMPTY_COMMANDS = ("build", "run", "snapshot")
_SAMPLE_COMMANDS = ("build", "run")
# What dbt Core v2 writes in place of a `ref` or a `source`.
_SUBQUERY = "(select * from "
_EMPTY = re.compile(r"\(select \* from [^()\n]+ limit 0\)")
_SAMPLED = re.compile(r"\(select \* from [^()\n]+ where \S+ >= '[\d-]{10}T[^']+' and \S+ < '")


def row_limit_of(dbt: Installation, options: Options) -> RowLimit | None:
    command = options.line.command
    # v2's alphas ignore DBT_EMPTY.
    heeds_variable = not dbt.is_v2_alpha and (dbt.is_v2 or (command in _EMPTY_COMMANDS and dbt.at_least(1, 8)))
    if options.switch("--empty") if heeds_variable else options.line.switch("--empty"):
        return "empty"
    return "sample" if command in _SAMPLE_COMMANDS and dbt.at_least(1, 10) and options.text("--sample") else None


def row_limit_in_sql(project: Project, results: Iterable[NodeResult]) -> RowLimit | None:
    """dbt Core v2 does not record its flags, so only the SQL that ran shows them."""
    readers = emptied = 0
    is_sampled = False
    for result in results:
        node, sql = project.nodes.get(result.unique_id), result.sql
        if not (node and sql and node.depends_on and node.kind in (Kind.MODEL, Kind.SNAPSHOT, Kind.TEST)):
            continue
        readers += 1
        if _SUBQUERY in sql and _SUBQUERY not in node.raw_sql:
            emptied += bool(_EMPTY.search(sql))
            # A microbatch model, or a test with `where`, has such a filter in every run.
            if node.kind is not Kind.TEST and (node.incremental or {}).get("strategy") != "microbatch":
                is_sampled = is_sampled or bool(_SAMPLED.search(sql))
    # A macro may write such a subquery for one model, and `ref(...).render()` is spared it.
    if emptied > readers / 2:
        return "empty"
    return "sample" if is_sampled else None
