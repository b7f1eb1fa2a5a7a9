"""Notes the digests of an invocation's vars and environment variables beside its manifest, for `govern diff`."""

from contextlib import suppress

from dbtol.dbt.artifacts.files import MANIFEST, AnyArtifact, read
from dbtol.dbt.command_line import CommandLine
from dbtol.dbt.installed_version import inspect
from dbtol.dbt.project.source_files import package_texts, source_texts
from dbtol.errors import DbtOlError
from dbtol.runfolders.variable_digests import VARIABLES, encode_variable_digests
from dbtol.settings import Settings
from dbtol.wrapper.error_boundary import never_fails_dbt
from dbtol.wrapper.run_plan import RunPlan, make_plan

_NOT_NOTED = "`govern diff` will not know this run's vars and environment variables"


def note_variables(plan: RunPlan, invocation_id: str | None) -> dict[str, bytes]:
    """Gives the file that it adds to the run folder. The plan's secrets have read the project and its packages."""
    files = {}
    with never_fails_dbt(_NOT_NOTED):
        if invocation_id and (plan.project.target_dir / MANIFEST).is_file():
            files[VARIABLES] = encode_variable_digests(invocation_id, plan.project, plan.options, plan.profile.secrets)
            (plan.project.target_dir / VARIABLES).write_bytes(files[VARIABLES])
    return files


def note_compile(dbt_path: str, line: CommandLine, settings: Settings, began: float) -> None:
    """After a `compile` that succeeded. `began` is as `time.time()` gives it."""
    with suppress(DbtOlError, FileNotFoundError):  # A project that only dbt can read has no record.
        plan = make_plan(inspect(dbt_path), line, settings)
        project, manifest = plan.project, plan.project.target_dir / MANIFEST
        # Under --no-write-json, the manifest is another invocation's.
        if plan.write_json and manifest.stat().st_mtime >= int(began):
            plan.profile.secrets.read_code(
                source_texts(project.directory, plan.options.env, project.effective_variables)
            )
            plan.profile.secrets.read_code(package_texts(project.directory, plan.options))
            note_variables(plan, read(manifest, AnyArtifact).metadata.invocation_id)
