import pytest
import requests

from tests.support.programs import wait_until
from tests.support.workspace import Workspace
from tests.web.support import serving


@pytest.mark.slow
def test_a_build_on_a_worker_reaches_a_catalog_on_postgres(tmp_path, bucket, postgres):
    server, worker = Workspace(tmp_path / "server", dbt=None), Workspace(tmp_path / "worker", "v2").with_shop()
    server.variables = {"OPENLINEAGE_DBT_CATALOG": postgres.create_database(), "AWS_EC2_METADATA_DISABLED": "true"}
    added = server.run("catalog", "project", "add", "shop", "--from", f"{bucket.url}/dbt", **bucket.variables)
    assert added.code == 0, added.stderr
    secret = server.run("catalog", "project", "secret", "shop").stdout.strip()
    with serving(server.environment()) as url:
        built = worker.run(
            "build",
            OPENLINEAGE_DBT_ARCHIVE=f"{bucket.url}/dbt",
            OPENLINEAGE_DBT_WEBHOOK_URL=f"{url}/hooks/shop",
            OPENLINEAGE_DBT_WEBHOOK_SECRET=secret,
            **bucket.variables,
        )
        assert built.code == 0, built.stderr
        (run,) = wait_until(lambda: (answer := requests.get(f"{url}/api/runs", timeout=60)).ok and answer.json())
    assert (run["status"], run["command"], run["models"]["passed"] > 10) == ("success", "build", True)
    assert run["invocation_id"] in (worker.target / "run_results.json").read_text()
    assert "fct_orders" in server.run("catalog", "ls").stdout
