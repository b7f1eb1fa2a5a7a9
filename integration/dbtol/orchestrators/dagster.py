"""Runs dbt-ol under a Dagster run."""

import os
from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

from dagster_dbt import DbtCliResource

from dbtol.orchestrators.parent_run import ParentRun, variables_for

__all__ = ["DbtOlResource"]

_EXECUTABLE = "dbt-ol"


class DbtOlResource(DbtCliResource):  # type: ignore[misc]
    """A DbtCliResource that runs dbt-ol, with the Dagster run of `context` as its parent."""

    dbt_executable: str = _EXECUTABLE
    # The OpenLineage namespace of the Dagster job, and of dbt's jobs under it.
    namespace: str = "default"

    def __init__(self, *args: Any, dbt_executable: str | os.PathLike[str] = _EXECUTABLE, **kwargs: Any) -> None:
        # DbtCliResource passes on its own default, `dbt`, which beats the field's.
        super().__init__(*args, dbt_executable=dbt_executable, **kwargs)

    def cli(self, args: Sequence[str], *, context: Any = None, **kwargs: Any) -> Any:
        # DbtCliResource takes no variables, and copies those of the process when it starts dbt.
        with patch.dict(os.environ, self._variables(context) if context else {}):
            return super().cli(args, context=context, **kwargs)

    def _variables(self, context: Any) -> dict[str, str]:
        run = ParentRun(self.namespace, context.run.job_name, context.run.run_id)
        variables = variables_for(run, run, orchestrator="DAGSTER", job_type="JOB")
        op = context.op_execution_context
        return variables | {
            "OPENLINEAGE_DBT_JOB_NAME": f"{run.name}.{op.op_handle}.dbt",
            "OPENLINEAGE_DBT_TRY_NUMBER": str(op.retry_number + 1),
        }
