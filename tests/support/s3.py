"""moto's server as S3, on loopback."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import requests

from scripts.environments import bin_folder
from tests.support.loopback import is_listening
from tests.support.programs import free_port, wait_until


class Bucket:
    """`options` are those of a place, and `variables` give a command the same."""

    def __init__(self, endpoint):
        from obstore.store import S3Store

        self.name = f"runs-{os.urandom(4).hex()}"
        self.url = f"s3://{self.name}"
        self.options = {"access_key_id": "AKIATESTONLY", "secret_access_key": "s3-Secret/4711", "endpoint": endpoint}
        self.variables = {f"OPENLINEAGE_DBT_S3_{name.upper()}": value for name, value in self.options.items()}
        self.variables["AWS_EC2_METADATA_DISABLED"] = "true"
        self._store = S3Store(self.name, config=self.options, client_options={"allow_http": True})
        requests.put(f"{endpoint}/{self.name}", timeout=60).raise_for_status()

    def put(self, key, content):
        self._store.put(key, content)

    def put_folder(self, prefix, folder, *names):
        for name in names or [path.name for path in Path(folder).iterdir() if path.is_file()]:
            self.put(f"{prefix}/{name}".lstrip("/"), Path(folder, name))

    def keys(self):
        return sorted(each["path"] for each in self._store.list().collect())


class S3:
    def __init__(self, port):
        self.endpoint = f"http://127.0.0.1:{port}"

    def bucket(self):
        """A new and empty one."""
        return Bucket(self.endpoint)

    @contextmanager
    def checking_keys(self):
        """moto takes any key, until it is told otherwise. Then it knows none."""
        url = f"{self.endpoint}/moto-api/reset-auth"
        requests.post(url, b"0", timeout=60).raise_for_status()
        try:
            yield
        finally:
            requests.post(url, b"inf", timeout=60).raise_for_status()


@contextmanager
def running_s3():
    port = free_port()
    command = [bin_folder("moto") / "moto_server", "-H", "127.0.0.1", "-p", str(port)]
    env = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"}
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: is_listening(port))
            yield S3(port)
        finally:
            server.kill()
