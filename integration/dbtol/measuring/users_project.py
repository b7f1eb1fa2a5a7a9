"""What dbt says of the user's project. It writes to a scratch folder, so the user's target folder stays as it is."""

import re
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from dbtol.dbt.artifacts.files import MANIFEST
from dbtol.dbt.artifacts.whole_project import read_project
from dbtol.dbt.project.project_file import PROJECT_FILE
from dbtol.dbt.project.source_files import package_dirs_of_run
from dbtol.dbt.queries import Connection
from dbtol.dbt.running import error_in
from dbtol.errors import DbtOlError
from dbtol.governance.review.project_copy import copy_project
from dbtol.model import Project

SELECTION_FLAGS = ("--select", "--exclude", "--selector", "--resource-type", "--exclude-resource-type")
_PARTIAL_PARSE = "partial_parse.msgpack"
_LISTED = re.compile(r'\{\s*"unique_id":\s*"([^"]+)"')
# Past this, to name the nodes is slower than to compile them all, and may not fit a command line.
_MOST_NAMED = 1000


class UsersProject:
    def __init__(self, connection: Connection, scratch: Path) -> None:
        self._connection = connection
        self._scratch = scratch
        self.manifest_path = scratch / "target" / MANIFEST
        self.manifest_path.parent.mkdir()
        self._copy(_PARTIAL_PARSE)

    def selected(self) -> tuple[Project, list[str]]:
        """The project as it is now, and the unique ids that the command line selects."""
        options = self._connection.options
        words = ["ls", "--output", "json", "--output-keys", "unique_id", *options.line.only(SELECTION_FLAGS)]
        if state := options.text("--state"):
            words += ["--state", state]
        output = self._run(words, "parse")
        return self._read(), _LISTED.findall(output)

    def of_invocation(self, invocation_id: str | None) -> Project:
        """As a build has just left it. If its manifest is not there, as it is now."""
        with suppress(DbtOlError):
            if self._copy(MANIFEST) and (project := self._read()).invocation_id == invocation_id:
                return project
        self._run(["parse"], "parse")
        return self._read()

    def compiled(self, names: Collection[str], never: Collection[str] = ()) -> Project:
        """Past `_MOST_NAMED`, all models and snapshots but `never`. It leaves `manifest_path` as it is."""
        kept = self.manifest_path.read_bytes() if self.manifest_path.exists() else b""
        chosen = sorted(names) if len(names) <= _MOST_NAMED else ["resource_type:model", "resource_type:snapshot"]
        selection = ["--select", *chosen, "--indirect-selection", "empty"]
        if never:  # A name also selects a folder of that name.
            selection += ["--exclude", *sorted(never)]
        try:
            self._run(["compile", *selection], "compile", self._without_hooks)
            return self._read()
        finally:
            self.manifest_path.write_bytes(kept)

    @cached_property
    def _without_hooks(self) -> Path:
        """The project's folder, or a copy. dbt Core v2 runs on-run-start and on-run-end hooks even to compile."""
        connection = self._connection
        source, options = connection.project.directory, connection.options
        files = (folder / PROJECT_FILE for folder in (source, *package_dirs_of_run(source, options)))
        if not (connection.dbt.is_v2 and any(each.is_file() and b"on-run-" in each.read_bytes() for each in files)):
            return source
        copy, with_no_hooks = self._scratch / "project", Project(connection.project.name, "", {})
        copy_project(with_no_hooks, source, copy, options, hooks={}, overrides={})
        return copy

    def _run(self, words: Sequence[str], verb: str, folder: Path | None = None) -> str:
        connection = self._connection
        with connection.started(words, folder or connection.project.directory, self._scratch) as dbt:
            code, output = dbt.finish()
        if code:
            raise DbtOlError(f"dbt could not {verb} the project: {connection.masked(error_in(output))}")
        return output

    def _read(self) -> Project:
        return read_project(self.manifest_path.parent, detail=True, project_dir=self._connection.project.directory)

    def _copy(self, name: str) -> bool:
        with suppress(OSError):
            return bool(shutil.copy(self._connection.project.target_dir / name, self.manifest_path.parent))
        return False
