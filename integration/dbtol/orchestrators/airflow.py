"""Runs dbt-ol under the OpenLineage run of an Airflow task."""

from collections.abc import Mapping
from typing import Any

from dbtol.orchestrators.parent_run import ParentRun, variables_for

try:
    from airflow.providers.standard.operators.bash import BashOperator
except ImportError:  # Airflow 2 has it in its core.
    from airflow.operators.bash import BashOperator

__all__ = ["TEMPLATED_ENV", "DbtOlOperator", "lineage_env"]


def _macro(call: str, suffix: str = "") -> str:
    """Empty if the provider is off, or too old to have the macro."""
    plugin = "macros.OpenLineageProviderPlugin"
    exists = f"{plugin} is defined and {plugin}.{call.partition('(')[0]} is defined"
    return f"{{% if {exists} %}}{{{{ {plugin}.{call} }}}}{suffix}{{% endif %}}"


# For any operator whose environment is a template, such as those that start containers.
TEMPLATED_ENV = {
    "OPENLINEAGE_NAMESPACE": _macro("lineage_job_namespace()"),
    "OPENLINEAGE_PARENT_ID": _macro("lineage_parent_id(task_instance)"),
    "OPENLINEAGE_ROOT_PARENT_ID": _macro("lineage_root_parent_id(task_instance)"),
    "OPENLINEAGE_DBT_JOB_NAME": _macro("lineage_job_name(task_instance)", ".dbt"),
    "OPENLINEAGE_DBT_TASK": "{{ task_instance.task_id }}[{{ task_instance.map_index }}]",
    "OPENLINEAGE_DBT_TRY_NUMBER": "{{ task_instance.try_number }}",
}


def lineage_env(context: Mapping[str, Any]) -> dict[str, str]:
    """The variables for a task's context. There are none if Airflow's OpenLineage provider is missing or off."""
    try:
        from airflow.providers.openlineage import conf
        from airflow.providers.openlineage.plugins import macros
    except ImportError:
        return {}
    if conf.is_disabled():
        return {}
    task_instance = context["task_instance"]
    task = ParentRun(*macros.lineage_parent_id(task_instance).rsplit("/", 2))
    # Providers before 2.3 do not tell the root.
    root_id = getattr(macros, "lineage_root_parent_id", macros.lineage_parent_id)
    root = ParentRun(*root_id(task_instance).rsplit("/", 2))
    variables = variables_for(task, root, orchestrator="AIRFLOW", job_type="TASK")
    return variables | {
        "OPENLINEAGE_DBT_JOB_NAME": f"{task.name}.dbt",
        "OPENLINEAGE_DBT_TASK": f"{task_instance.task_id}[{task_instance.map_index}]",
        "OPENLINEAGE_DBT_TRY_NUMBER": str(task_instance.try_number),
    }


class DbtOlOperator(BashOperator):  # type: ignore[misc]
    """A BashOperator whose `dbt-ol` commands have the task as their parent. `env` adds to the worker's variables."""

    def __init__(self, *, append_env: bool = True, **kwargs: Any) -> None:
        super().__init__(append_env=append_env, **kwargs)

    def get_env(self, context: Mapping[str, Any]) -> dict[str, str]:
        return {**super().get_env(context), **lineage_env(context), **(self.env or {})}
