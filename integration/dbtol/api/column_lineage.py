"""Column lineage from a project's artifacts, with no catalog."""

import os
from collections.abc import Mapping
from pathlib import Path

from dbtol.governance.find_artifacts import read_artifacts
from dbtol.lineage.graph.node_lineage import NodeLineage
from dbtol.lineage.tracing.manifest_graph import project_lineages
from dbtol.runfolders.run_memory import trace_cache
from dbtol.settings import Settings


def trace_columns(
    project_dir: str | os.PathLike[str] | None = None,
    *,
    manifest: str | os.PathLike[str] | None = None,
    target_path: str | None = None,
    env: Mapping[str, str | None] | None = None,
) -> dict[str, NodeLineage]:
    """The lineage of every model and snapshot, by unique id. A model that dbt has not compiled has a gap.

    Formulas are cut from the compiled SQL as it is, so they hold whatever it holds.
    """
    settings = Settings(env)
    artifacts = read_artifacts(
        settings, Path(manifest) if manifest else None, Path(project_dir) if project_dir else None, target_path
    )
    with trace_cache(settings, artifacts.project) as cache:
        return project_lineages(artifacts.project, cache)
