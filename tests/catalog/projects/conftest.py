import io
import itertools
import os
import sys
from contextlib import ExitStack
from unittest.mock import patch

import pytest
from fastapi.testclient import TestClient

from dbtol.catalog.environment_view import Catalog
from dbtol.cli import main
from dbtol.settings import Settings
from dbtol.web.app import create_app
from tests.locations.fixtures import bucket, built, cloud, s3, shop  # noqa: F401
from tests.support.workspace import Done


@pytest.fixture
def catalog(url, workspace, monkeypatch):
    """This process and the workspace's commands share it."""
    workspace.variables |= {"OPENLINEAGE_DBT_CATALOG": url, "AWS_EC2_METADATA_DISABLED": "true"}
    monkeypatch.setattr("dbtol.web.scheduler._PAUSE_SECONDS", 0.05)
    with patch.dict(os.environ, workspace.environment(), clear=True):
        catalog = Catalog(Settings())
        yield catalog
        catalog.database.close()


@pytest.fixture
def ask(catalog, capsys, monkeypatch):
    """`dbt-ol catalog ...`, without the half second that a new process takes."""

    def ask(*words, stdin=""):
        capsys.readouterr()
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        code = main(["catalog", *map(str, words)])
        return Done(code, *capsys.readouterr(), events=[])

    return ask


@pytest.fixture
def listed(ask):
    return lambda name="shop": next(
        each for each in ask("project", "list", "--format", "json").json if each["name"] == name
    )


@pytest.fixture
def start_server(catalog):
    """Gives a client of a server in this process, with its background work."""
    with ExitStack() as servers:
        yield lambda token=None: servers.enter_context(TestClient(create_app(catalog, token), "http://localhost"))


@pytest.fixture
def runs(tmp_path):
    (tmp_path / "runs").mkdir()
    return tmp_path / "runs"


@pytest.fixture
def add_run(runs, built):  # noqa: F811
    """Puts another run of the shop in `runs`, later than the last."""
    hours = itertools.count(20, -1)

    def add_run(name):
        (runs / name).mkdir(exist_ok=True)
        for file, content in built(next(hours)).items():
            (runs / name / file).write_bytes(content)

    return add_run


@pytest.fixture
def cloud_flags(cloud):  # noqa: F811
    """All but the token and the environments."""
    return ["--from", cloud.address, "--api-url", cloud.url, "--discovery-url", f"{cloud.url}/graphql"]
