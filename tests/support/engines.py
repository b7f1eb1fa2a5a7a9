"""Engines for the real dbt-snowflake, dbt-trino, dbt-spark and dbt-bigquery, on loopback.

Trino and Spark are themselves. Snowflake and BigQuery are emulators on DuckDB, whose errors are DuckDB's.
"""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from scripts.environments import bin_folder, conda_package
from tests.support import loopback
from tests.support.programs import free_port, need, wait_until
from tests.support.workspace import Workspace

HOST = "127.0.0.1"
# Otherwise the drivers ask cloud metadata addresses where they are, or report their use.
NO_PROBES = {
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "DO_NOT_TRACK": "1",
}


@dataclass
class Engine:
    # A profile's target, less its schema.
    target: dict
    # Trino alone: its own report of each statement that has ended.
    completed: list = field(default_factory=list)

    @property
    def adapter(self):
        return self.target["type"]

    def workspace(self, root, files, schema, **settings):
        """The project `tiny`, which builds in that schema."""
        space = Workspace(root, self.adapter).with_project(files, self.target | {"schema": schema}, **settings)
        space.variables |= NO_PROBES
        return space

    def ask(self, *statements):
        """Through the engine's own driver. For each, its `columns` and `rows`, or its `error`."""
        command = [bin_folder(self.adapter) / "python", "-P", Path(__file__).with_name("engine_client.py")]
        asked = json.dumps([self.target, statements])
        return json.loads(subprocess.check_output(command, input=asked, text=True, env=os.environ | NO_PROBES))


@contextmanager
def _server(command, folder, is_ready, **variables):
    log = Path(folder, "server.log")
    environment = os.environ | NO_PROBES | {"HOME": str(folder)} | variables
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=file, stderr=file)
    try:
        wait_until(lambda: process.poll() is not None or is_ready(), 300)
        assert process.poll() is None, log.read_text()[-3000:]
        yield
    finally:
        process.kill()
        process.wait()


def _write_properties(path, values):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{key}={value}\n" for key, value in values.items()))


@contextmanager
def _snowflake(folder):
    port = free_port()
    with _server([bin_folder("fakesnow") / "fakesnow", "-s", "-p", port], folder, lambda: loopback.is_listening(port)):
        target = {"type": "snowflake", "account": "acme-test", "user": "dbt", "password": "a-test-password"}
        target |= {"host": HOST, "port": port, "protocol": "http", "platform_detection_timeout_seconds": 0}
        engine = Engine(target | {"database": "analytics"})
        engine.ask("create database if not exists analytics")
        yield engine


@contextmanager
def _trino(folder):
    java, home, port = need("java"), conda_package("trino-server=434") / "opt/trino-server", free_port()
    engine = Engine(
        {"type": "trino", "method": "none", "user": "dbt", "host": HOST, "port": port, "database": "memory"}
    )

    def record(request):
        engine.completed.append(json.loads(request.body))
        return 200, b""

    def is_ready():
        with suppress(httpx.TransportError, ValueError):
            return not httpx.get(f"http://{HOST}:{port}/v1/info", trust_env=False).json()["starting"]

    # Each further plugin adds seconds to its start.
    (folder / "plugin").mkdir()
    for plugin in ("memory", "http-event-listener"):
        (folder / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
    _write_properties(folder / "catalog/memory.properties", {"connector.name": "memory"})
    config = {
        "node.environment": "test",
        "node.bind-ip": HOST,
        "node.internal-address": HOST,
        "http-server.http.port": port,
        "discovery.uri": f"http://{HOST}:{port}",
        "catalog.config-dir": "catalog",
        "plugin.dir": "plugin",
        "event-listener.config-files": "listener.properties",
    }
    _write_properties(folder / "config.properties", config)
    command = [java, "-Xmx2G", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"]
    command += ["-Dconfig=config.properties", "-cp", home / "lib/*", "io.trino.server.TrinoServer"]
    with loopback.serving(record) as url:
        listener = {"event-listener.name": "http", "http-event-listener.connect-ingest-uri": url}
        _write_properties(folder / "listener.properties", listener | {"http-event-listener.log-completed": "true"})
        with _server(command, folder, is_ready):
            wait_until(lambda: "rows" in engine.ask("select count(*) from memory.information_schema.tables")[0])
            yield engine


@contextmanager
def _spark(folder):
    """Its Thrift server, since a `session` would start Spark again for each dbt command."""
    need("java")
    port = free_port()
    (home,) = bin_folder("spark").parent.glob("lib/*/site-packages/pyspark")
    command = [home / "bin/spark-submit", "--master", "local[1]", "--driver-java-options", "-XX:TieredStopAtLevel=1"]
    for setting in ("spark.ui.enabled=false", "spark.sql.shuffle.partitions=1"):
        command += ["--conf", setting]
    command += ["--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2", "spark-internal"]
    variables = {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": HOST}
    variables |= {"HIVE_SERVER2_THRIFT_BIND_HOST": HOST, "HIVE_SERVER2_THRIFT_PORT": str(port)}
    with _server(command, folder, lambda: loopback.is_listening(port), **variables):
        yield Engine({"type": "spark", "method": "thrift", "user": "dbt", "host": HOST, "port": port})


@contextmanager
def _bigquery(folder):
    programs, port = bin_folder("bqemulator"), free_port()
    install = "import duckdb_extensions; duckdb_extensions.import_extension('spatial')"
    subprocess.run([programs / "python", "-c", install], env=os.environ | {"HOME": str(folder)}, check=True)
    settings = {"REST_PORT": port, "GRPC_PORT": free_port(), "ENABLE_FORMAT_EXTENSIONS": "false"}
    variables = {f"BQEMU_{name}": str(value) for name, value in settings.items()}
    with _server([programs / "bqemulator", "start"], folder, lambda: loopback.is_listening(port), **variables):
        target = {"type": "bigquery", "method": "oauth-secrets", "token": "a-test-token", "database": "analytics"}
        yield Engine(target | {"api_endpoint": f"http://{HOST}:{port}", "job_retries": 0})


_ENGINES = {"snowflake": _snowflake, "trino": _trino, "spark": _spark, "bigquery": _bigquery}


@contextmanager
def running_engine(adapter):
    with tempfile.TemporaryDirectory() as folder, _ENGINES[adapter](Path(folder)) as engine:
        yield engine
