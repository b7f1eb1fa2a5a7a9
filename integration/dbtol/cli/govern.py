"""`dbt-ol govern`: the gate, the PII audit, the refs report, the diff, the review and what is unused."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from dbtol.cli.output import format_option
from dbtol.cli.reports import FINDINGS, PATH, full_refresh_option, rules_option, show
from dbtol.cli.review import review
from dbtol.dbt.options import Options
from dbtol.dbt.version_options import local_options
from dbtol.errors import DbtOlError
from dbtol.governance import reports
from dbtol.governance.formats.markdown import diff_to_markdown
from dbtol.governance.gate.sarif import to_sarif
from dbtol.governance.policy import TeamsFrom
from dbtol.messages import hide, log
from dbtol.secrets.origins import ProjectSecrets

Callback = TypeVar("Callback", bound=Callable[..., Any])


class _Govern(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Python's exit code for a crash is 1, which CI would take for findings."""
        try:
            hide(ProjectSecrets(local_options(Options(settings=ctx.obj)).env).text)
            return super().invoke(ctx)
        except (DbtOlError, click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:
            log.debug("the fault's origin", exc_info=True)
            raise DbtOlError(
                f"the report could not be made: {type(error).__name__}: {error}",
                hint="OPENLINEAGE_DBT_LOGGING=DEBUG shows where it failed.",
            ) from error


@click.group(cls=_Govern)
def command() -> None:
    """Check a dbt project from its artifacts. Only `review` uses the warehouse.

    Each command exits 0 if it finds nothing, 1 if it has findings, and 2 if it cannot make its report.
    """


command.add_command(review)


def _project_options(callback: Callback) -> Callback:
    for option in (
        rules_option,
        click.option("--target-path", help="The folder that dbt writes its artifacts to, as in dbt."),
        click.option("--project-dir", type=PATH, help="The folder that holds dbt_project.yml, as in dbt."),
        click.option("--manifest", type=PATH, help="A manifest.json or its folder.  [default: the target directory]"),
    ):
        callback = option(callback)
    return callback


@command.command()
@_project_options
@click.option(
    "--state",
    type=PATH,
    help="The manifest from before the change, or its folder. Only new findings, and those on changed models, fail.",
)
@click.option("--sarif", type=PATH, help="Also write the findings to this file, as SARIF.")
@format_option("markdown", "sarif")
def check(state: Path | None, sarif: Path | None, output_format: str, **where: Any) -> int:
    """Check descriptions, owners and PII flags, as a CI gate.

    Run `dbt parse` first. Exits 1 if a rule at level `error` is broken.
    """
    report = reports.check(state=state, **where)
    if sarif:
        try:
            sarif.write_bytes(msgspec.json.encode(to_sarif(report)))
        except OSError as error:
            raise DbtOlError(f"{sarif} cannot be written: {error.strerror}") from error
    return show(report, output_format)


@command.command()
@_project_options
@format_option("markdown")
def pii(output_format: str, **where: Any) -> int:
    """List the exposures that personal data reaches, and how.

    It follows the columns that meta or tags mark as PII. Run `dbt compile` or a full build first.
    """
    return show(reports.audit_pii(**where), output_format)


@command.command()
@_project_options
@click.option(
    "--teams-from",
    type=click.Choice([each.value for each in TeamsFrom]),
    help="What defines a team. By default groups if there are any, else owners, else folders.",
)
@format_option("markdown")
def refs(teams_from: str | None, output_format: str, **where: Any) -> int:
    """List refs between teams, and models that could be private.

    Run `dbt parse` first. Exits 1 if one team refs another's model that is not public.
    """
    return show(reports.cross_team_refs(teams_from=teams_from, **where), output_format)


@command.command()
@click.argument("old")
@click.argument("new", type=PATH)
@rules_option
@full_refresh_option
@format_option("markdown", "selector", "full-refresh")
def diff(old: str, new: Path, rules: Path | None, full_refresh: tuple[str, ...], output_format: str) -> int:
    """Say what a change breaks or alters, and what to build.

    OLD and NEW are each a compiled manifest, its folder or a project folder. OLD can also be an environment of the
    catalog, written as catalog:ENVIRONMENT. `--format selector` prints a dbt selector for what needs a build, and
    `--format full-refresh` one for the tables that the deploy must fully refresh.
    """
    from dbtol.api.diff import diff
    from dbtol.governance.diff.builds import EVERYTHING, NOTHING

    try:
        report = diff(old, new, rules=rules, full_refresh=" ".join(full_refresh))
    except Exception:
        # A shell drops the exit code of "$(...)", and for an empty selector dbt Core v2 builds nothing and succeeds.
        # v1 takes an empty one for everything, which must never be refreshed by mistake.
        if fallback := {"selector": EVERYTHING, "full-refresh": NOTHING}.get(output_format):
            click.echo(fallback)
        raise
    if output_format == "selector":
        click.echo(report.answers["selector"].encode())
    elif output_format == "full-refresh":
        click.echo(report.answers["deploy"]["selector"].encode())
    elif output_format == "markdown":
        click.echo(diff_to_markdown(report).encode())
    else:
        return show(report, output_format)
    return 0 if report.is_clean else FINDINGS


@command.command()
@_project_options
@click.option(
    "--environment", help="The catalog environment to take build costs and outside readers from.  [default: production]"
)
@format_option("markdown")
def unused(output_format: str, **where: Any) -> int:
    """List the tables and columns that nothing seems to use.

    Their data reaches no exposure, metric or public model. Run `dbt compile` or a full build first.
    """
    from dbtol.api.unused import unused

    return show(unused(**where), output_format)
