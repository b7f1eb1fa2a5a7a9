import pytest


@pytest.fixture
def shop(shop_after, tmp_path):
    """A built shop, from which `send-events` sends 42 events."""
    copy = shop_after("build", dbt="v2")[0].copy_to(tmp_path)
    copy.variables["OPENLINEAGE_DBT_STALL_TIMEOUT"] = "0.5"
    return copy
