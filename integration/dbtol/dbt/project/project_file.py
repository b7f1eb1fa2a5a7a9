"""dbt_project.yml, found and read as dbt does it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from attrs import frozen

from dbtol.dbt.options import Options
from dbtol.dbt.project.jinja import Renderer
from dbtol.errors import ProjectError

PROJECT_FILE = "dbt_project.yml"
VARS_FILE = "vars.yml"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@frozen
class ProjectFile:
    directory: Path
    name: str
    version: str | None
    profile_name: str | None
    target_dir: Path
    # Where dbt writes when no flag or variable says otherwise.
    usual_target_dir: Path
    log_dir: Path
    flags: Mapping[str, Any]
    # From --vars: all that the profile sees.
    variables: Mapping[str, Any]
    # What models see: --vars over vars.yml or the project file's `vars`. Not rendered; a package's are under its name.
    effective_variables: Mapping[str, Any]


def project_above(folder: Path) -> Path | None:
    folder = folder.absolute()
    return next((each for each in (folder, *folder.parents) if (each / PROJECT_FILE).is_file()), None)


def project_directory(options: Options) -> Path:
    given = options.text("--project-dir")
    return Path(given).expanduser().absolute() if given else project_above(Path.cwd()) or Path.cwd()


def read_project_file(options: Options, variables: Mapping[str, Any] | None = None) -> ProjectFile:
    """`variables` are those of an earlier run, which a new --vars replaces whole."""
    directory = project_directory(options)
    raw = read_yaml(directory / PROJECT_FILE)
    if text := options.flag("--vars"):
        variables = parse_variables(text)
    variables = variables or {}
    has_vars_file = options.reads_vars_file and (directory / VARS_FILE).is_file()
    from_file = _section(read_yaml(directory / VARS_FILE, may_be_empty=True), "vars") if has_vars_file else {}
    rendered = Renderer({**from_file, **variables}, options.env).render(raw)
    try:
        if not rendered.get("name"):
            raise ProjectError("it has no `name`")
        version = None
        with suppress(ProjectError):
            version = rendered.get("version")
        return ProjectFile(
            directory=directory,
            name=str(rendered["name"]),
            version=None if version is None else str(version),
            profile_name=options.text("--profile") or rendered.get("profile"),
            target_dir=directory / (options.text("--target-path") or rendered.get("target-path") or "target"),
            usual_target_dir=directory / str(raw.get("target-path") or "target"),
            log_dir=directory / (raw.get("log-path") or "logs"),  # dbt does not render this one.
            flags=_section(raw, "flags"),
            variables=variables,
            effective_variables={**(from_file or _section(raw, "vars")), **variables},
        )
    except ProjectError as error:
        raise ProjectError(f"{directory / PROJECT_FILE}: {error}") from error


def _section(content: Mapping[str, Any], key: str) -> dict[str, Any]:
    return content[key] if isinstance(content.get(key), dict) else {}


def parse_variables(text: str) -> dict[str, Any]:
    """Bad --vars are for dbt to report: its message becomes the run's."""
    with suppress(yaml.YAMLError):
        if isinstance(variables := yaml.load(text, _LOADER), dict):
            return variables
    return {}


def read_yaml(path: Path, *, may_be_empty: bool = False, loader: type[yaml.SafeLoader] = _LOADER) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), loader)
    except OSError as error:
        raise ProjectError(f"{path}: {error.strerror}") from error
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "it is not YAML")
        raise ProjectError(f"{path}{f', line {mark.line + 1}' if mark else ''}: {problem}") from error
    if content is None and may_be_empty:
        return {}
    if not isinstance(content, dict):
        raise ProjectError(f"{path} is empty, or is not a YAML mapping")
    return content
