"""How the invocation ended, from dbt's exit code and all else that we saw."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from dbtol.dbt.artifacts.files import MANIFEST
from dbtol.dbt.artifacts.run_results import RunResults
from dbtol.dbt.artifacts.secrets_in_manifest import found_secrets
from dbtol.errors import ArtifactError
from dbtol.model import Kind, NodeResult, Outcome, SecretUse, Status
from dbtol.model.project import CREATED_KINDS, TEST_KINDS
from dbtol.runfolders.reading import outcome_of
from dbtol.secrets import Secrets
from dbtol.secrets.node_text import NodeRedactor
from dbtol.wrapper.run_plan import RunPlan

_ERRORS_KEPT = 5
_FAILED_CHECKS_EXIT_CODE = 1


def outcome_and_error(
    code: int, *, stopped: bool, errors: list[str], results: Collection[NodeResult], checks_only: bool
) -> tuple[Outcome, str | None]:
    """The outcome and dbt's reason. An empty one among `errors` is an interruption that only dbt saw."""
    if code == 0:
        return Outcome.SUCCESS, None
    if stopped or code < 0 or "" in errors:
        return Outcome.ABORTED, None
    hooks = [each for each in results if Kind.of(each.unique_id) is Kind.OPERATION and each.status is Status.ERROR]
    if reasons := list(dict.fromkeys(errors or [hook.message or f"{hook.unique_id} failed" for hook in hooks])):
        return Outcome.ERROR, "\n".join(reasons[:_ERRORS_KEPT])
    if (outcome := outcome_of(results)) is not Outcome.SUCCESS:
        return outcome, None
    if checks_only and code == _FAILED_CHECKS_EXIT_CODE:
        return Outcome.NODES_FAILED, None
    return Outcome.ERROR, f"dbt exited with code {code}. Its own output has the reason."


def secret_use(plan: RunPlan, redactor: NodeRedactor) -> SecretUse:
    """Where the target folder holds secrets, for a replay that lacks their values."""
    in_names = plan.profile.secret_variables_in_names
    try:
        places = found_secrets(plan.project.target_dir / MANIFEST, redactor.secrets, redactor.masked)
    except ArtifactError:  # dbt was killed while it wrote the manifest.
        return SecretUse(variables_in_names=in_names)
    return SecretUse(variables_in_names=in_names, places=places, is_complete=True)


def corrections(seen: Iterable[NodeResult], written: RunResults | None, secrets: Secrets) -> tuple[NodeResult, ...]:
    """The results that a replay could not take from run_results.json."""
    on_file = {result.unique_id: result for result in written.nodes} if written else {}
    return tuple(
        replace(result, sql=None, message=result.message and secrets.text(result.message))
        for result in seen
        if Kind.of(result.unique_id) in CREATED_KINDS | TEST_KINDS
        and _tells_more(result, on_file.get(result.unique_id))
    )


def _tells_more(seen: NodeResult, written: NodeResult | None) -> bool:
    if written is None or written.status is not seen.status:
        return True
    # Only the log has the errors of batches, and why dbt Core v2 skipped a node or failed a test.
    return seen.status is not Status.SUCCESS and seen.message not in (None, written.message)
