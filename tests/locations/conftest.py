import os

import pytest

from dbtol.cli import main
from tests.locations.fixtures import bucket, built, cloud, s3, shop  # noqa: F401
from tests.support.workspace import Done


@pytest.fixture
def call(workspace, monkeypatch, capsys):
    """Like `workspace.run` for our own commands, without the half second that a new process takes."""

    def call(*words, **variables):
        before = len(workspace.events())
        capsys.readouterr()
        with monkeypatch.context() as patch:
            environment = workspace.environment(AWS_EC2_METADATA_DISABLED="true") | variables
            for name in [name for name in os.environ if name not in environment or name.startswith("AZURE_")]:
                patch.delenv(name)
            for name, value in environment.items():
                patch.setenv(name, value)
            patch.chdir(workspace.project)
            code = main(list(map(str, words)))
        return Done(code, *capsys.readouterr(), workspace.events()[before:])

    return call


class Project:
    """A project of the catalog, driven by its commands."""

    def __init__(self, call, address, *flags, **variables):
        self._call = lambda *words: call("catalog", *words, **variables)
        self.added = self._call("project", "add", "shop", "--from", address, *flags)

    def sync(self):
        return self._call("project", "sync", "shop")

    def ask(self, *words):
        done = self._call(*words, "--format", "json")
        assert done.code == 0, done.stderr
        return done.json


@pytest.fixture
def add_project(call):
    return lambda *words, **variables: Project(call, *words, **variables)
