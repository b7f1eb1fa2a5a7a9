"""Locations, and runs to put in them."""

import json
import re
import uuid
from datetime import datetime, timedelta

import pytest

from tests.support.dbt_cloud import DbtCloud, artifacts_in
from tests.support.s3 import running_s3


@pytest.fixture(scope="session")
def s3():
    pytest.importorskip("obstore")
    with running_s3() as server:
        yield server


@pytest.fixture
def bucket(s3):
    return s3.bucket()


@pytest.fixture
def cloud():
    with DbtCloud() as server:
        yield server


@pytest.fixture
def shop(shop_after):
    return shop_after("build")[0]


@pytest.fixture
def built(shop):
    """`built(hours_ago)`: the artifacts of the shop's build, as another invocation at another time."""
    real = artifacts_in(shop.target)
    invocation_id = json.loads(real["manifest.json"])["metadata"]["invocation_id"].encode()

    def built(hours_ago=0):
        def earlier(found):
            return (datetime.fromisoformat(found[0].decode()) - timedelta(hours=hours_ago)).isoformat().encode()

        new_id = str(uuid.uuid4()).encode()
        return {
            name: re.sub(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", earlier, content.replace(invocation_id, new_id))
            for name, content in real.items()
        }

    return built
