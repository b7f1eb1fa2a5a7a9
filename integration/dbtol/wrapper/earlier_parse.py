"""The manifest of the last run, which spares dbt Core v2 our parse when nothing that a parse reads has changed."""

import hashlib
import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from dbtol.dbt.artifact_files import MANIFEST
from dbtol.dbt.manifest import read_manifest
from dbtol.dbt.source_files import DATA_SUFFIXES, parsed_files, source_text
from dbtol.dbt.unsteady_jinja import is_unsteady
from dbtol.errors import ArtifactError
from dbtol.model import Outcome, Project, SecretUse
from dbtol.runfolders.invocation_record import read_record
from dbtol.wrapper.run_plan import RunPlan

# It gives no name where that is built from parts.
_VARIABLE = re.compile(r"""env_var(?:\s*\(\s*\\?['"](\w+)\\?['"]\s*[,)])?""")
# File times are coarser than the clock.
_SLACK_SECONDS = 0.05


def parse_digest(plan: RunPlan, started_at: datetime) -> str | None:
    """Of all that dbt's parse reads, without the values of secrets. None where we cannot see all of that."""
    env = plan.options.env
    try:
        if plan.state_dir or plan.dbt.is_shim:
            return None
        macro_paths, other_paths = parsed_files(plan.project.directory, env)
        other_paths.append(str(plan.profile.path))
        macros, others = _texts(macro_paths), [*_texts(other_paths), *plan.line.without(())]
        paths = macro_paths + other_paths
        # dbt is under way, and may have read a file before it was changed or deleted. It writes to the root itself.
        folders = set(map(os.path.dirname, paths)) - {str(plan.project.directory), str(plan.profile.path.parent)}
        if max(map(os.path.getctime, [*paths, *folders])) > started_at.timestamp() - _SLACK_SECONDS:
            return None
    except OSError:
        return None
    if is_unsteady(macros, others):
        return None
    code = "\0".join(macros + others)
    named = set(_VARIABLE.findall(code))
    read = [name for name in sorted(env) if "" in named or name in named or name.startswith("DBT_")]
    variables = [f"{name}={env[name]}" for name in read]
    inputs = [
        plan.dbt.path,
        str(plan.dbt.version),
        os.getcwd(),
        *paths,
        *variables,
        code,
    ]
    return hashlib.sha256(plan.profile.secrets.text("\0".join(inputs)).encode(errors="replace")).hexdigest()


def _texts(paths: list[str]) -> list[str]:
    """Of a seed, only the name matters."""
    return ["" if path.endswith(DATA_SUFFIXES) else source_text(path) for path in paths]


def earlier_project(target_dir: Path, digest: str) -> Project | None:
    """None unless the run that wrote the manifest had this digest."""
    with suppress(ArtifactError):
        record = read_record(target_dir)
        if not record or record.parse_digest != digest or record.outcome not in (Outcome.SUCCESS, Outcome.NODES_FAILED):
            return None
        # A secret in the manifest may have had another value, which we could not mask.
        if record.secret_use != SecretUse(is_complete=True):
            return None
        project = read_manifest(target_dir / MANIFEST)
        if project.invocation_id == record.invocation_id:
            nodes = {unique_id: replace(node, compiled_sql=None) for unique_id, node in project.nodes.items()}
            return replace(project, nodes=nodes)
    return None
