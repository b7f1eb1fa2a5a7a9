import hashlib
import os
import pickle

import pytest
from filelock import FileLock

from tests.support.programs import running_postgres
from tests.support.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    """An empty project folder."""
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def shop_after(tmp_path_factory):
    """`shop_after("build", dbt="v2")`: the shop after dbt-ol ran that, and what it printed and sent.

    dbt runs once for each set of arguments, whichever test or worker asks. Call `copy_to` before changing anything.
    """
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base

    def after(*words, dbt="v1", **variables):
        root = shared / f"shop-{hashlib.sha256(repr((words, dbt, variables)).encode()).hexdigest()[:12]}"
        with FileLock(f"{root}.lock"):
            shop, saved = Workspace(root, dbt), root / "done.pickle"
            if not saved.exists():
                saved.write_bytes(pickle.dumps(shop.with_shop().run(*words, **variables)))
            return shop, pickle.loads(saved.read_bytes())

    return after


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server
