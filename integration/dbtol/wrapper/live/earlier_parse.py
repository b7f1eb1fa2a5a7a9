"""The manifest of the last run, which spares dbt Core v2 our parse when nothing that a parse reads has changed."""

import hashlib
import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from attrs import frozen
from msgspec.structs import replace

from dbtol.dbt.artifacts.files import MANIFEST
from dbtol.dbt.artifacts.manifest import read_manifest
from dbtol.dbt.project.source_files import DATA_SUFFIXES, parsed_files, source_text
from dbtol.dbt.project.unsteady_jinja import is_unsteady
from dbtol.errors import ArtifactError, ProjectError
from dbtol.model import Outcome, Project, SecretUse
from dbtol.runfolders.invocation_record import read_record
from dbtol.wrapper.run_plan import RunPlan

# It gives no name where that is built from parts.
_VARIABLE = re.compile(r"""env_var(?:\s*\(\s*\\?['"](\w+)\\?['"]\s*[,)])?""")
# File times are coarser than the clock.
_SLACK_SECONDS = 0.05


@frozen
class ParseInputs:
    """All that dbt's parse reads."""

    # Without the values of secrets.
    digest: str
    # The files, and the folders that hold them.
    paths: list[str]

    def changed_since(self, started_at: datetime) -> bool:
        """If so, there is no telling whether dbt read them before the change or after."""
        try:
            return max(map(os.path.getctime, self.paths)) > started_at.timestamp() - _SLACK_SECONDS
        except OSError:
            return True


def parse_inputs(plan: RunPlan, started_at: datetime) -> ParseInputs | None:
    """None where we cannot see all of them."""
    if plan.state_dir or plan.dbt.is_shim:
        return None
    try:
        macro_paths, other_paths = parsed_files(plan.project.directory, plan.options)
        profile_text = source_text(str(plan.profile.path))
        macros, others = _texts(macro_paths), [*_texts(other_paths), profile_text, *plan.line.without(())]
    except (OSError, ProjectError):
        return None
    if is_unsteady(macros, others):
        return None
    paths = [*macro_paths, *other_paths, str(plan.profile.path)]
    # dbt writes to the root itself.
    folders = set(map(os.path.dirname, paths)) - {str(plan.project.directory), str(plan.profile.path.parent)}
    inputs = ParseInputs(_digest(plan, paths, "\0".join(macros + others), profile_text), [*paths, *folders])
    return None if inputs.changed_since(started_at) else inputs


def _digest(plan: RunPlan, paths: list[str], code: str, profile_text: str) -> str:
    env, secrets = plan.options.env, plan.profile.secrets
    named = set(_VARIABLE.findall(code))
    read = [name for name in sorted(env) if "" in named or name in named or name.startswith("DBT_")]
    inputs = [plan.dbt.path, str(plan.dbt.version), os.getcwd(), *paths, secrets.text(code)]
    # A password may be the same word as a name in the target or in another variable, which must count.
    inputs += map(secrets.name, secrets.public)
    for name in read:
        mask = secrets.text if secrets.has_variable(name) or name in profile_text else secrets.name
        inputs.append(f"{name}={mask(env[name])}")
    return hashlib.sha256("\0".join(inputs).encode(errors="replace")).hexdigest()


def _texts(paths: list[str]) -> list[str]:
    """Of a seed, only the name matters."""
    return ["" if path.lower().endswith(DATA_SUFFIXES) else source_text(path) for path in paths]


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
