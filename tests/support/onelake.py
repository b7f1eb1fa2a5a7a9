"""Azurite as OneLake, with a stand-in for Microsoft Entra, on loopback."""

import base64
import json
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, quote

import requests
import trustme

from scripts.environments import npm_program
from tests.support.loopback import is_listening, serving
from tests.support.programs import free_port, need, wait_until

OPTIONS = {"tenant_id": "tenant-1", "client_id": "client-1", "client_secret": "entra~Secret.4711"}


def _token():
    """Azurite checks the claims, and not the signature."""
    now = int(time.time())
    claims = {"aud": "https://storage.azure.com", "iss": "https://sts.windows.net/tenant-1/"}
    claims |= {"iat": now - 60, "nbf": now - 60, "exp": now + 3600}
    parts = [json.dumps({"alg": "RS256", "typ": "JWT"}), json.dumps(claims), "unsigned"]
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


def entra(request):
    form = dict(parse_qsl(request.body.decode()))
    if request.path != f"/{OPTIONS['tenant_id']}/oauth2/v2.0/token":
        return 400, {"error": "invalid_request", "error_description": "AADSTS90002: No such tenant. Trace ID: 1"}
    if any(form.get(name) != OPTIONS[name] for name in ("client_id", "client_secret")):
        return 401, {"error": "invalid_client", "error_description": "AADSTS7000215: Wrong secret.\r\nTrace ID: 1"}
    assert (form["grant_type"], form["scope"]) == ("client_credentials", "https://storage.azure.com/.default")
    return 200, {"token_type": "Bearer", "expires_in": 3599, "access_token": _token()}


class OneLake:
    """`url` is a folder of a lakehouse. `servers` point a command at the stand-ins, and `variables` also sign in."""

    options = OPTIONS
    _FOLDER = "My Lake.Lakehouse/Files/dbt"

    def __init__(self, endpoint, authority, certificate):
        self._container = f"{endpoint}/sales"
        self._certificate = str(certificate)
        self.url = f"https://onelake.dfs.fabric.microsoft.com/sales/{quote(self._FOLDER)}"
        self.servers = {
            "OPENLINEAGE_DBT_ONELAKE_ENDPOINT": endpoint,
            "AZURE_AUTHORITY_HOST": authority,
            "SSL_CERT_FILE": self._certificate,
        }
        self.variables = self.servers | {f"AZURE_{name.upper()}": value for name, value in OPTIONS.items()}
        self._put(f"{self._container}?restype=container", b"")

    def put(self, key, content):
        self._put(f"{self._container}/{quote(f'{self._FOLDER}/{key}')}", content)

    def _put(self, url, content):
        headers = {"Authorization": f"Bearer {_token()}", "x-ms-version": "2023-11-03", "x-ms-blob-type": "BlockBlob"}
        requests.put(url, content, headers=headers, verify=self._certificate, timeout=60).raise_for_status()


@contextmanager
def running_onelake():
    need("npm")
    port, authority = free_port(), trustme.CA()
    with tempfile.TemporaryDirectory() as folder, serving(entra) as entra_url:
        authority.cert_pem.write_to_path(Path(folder, "ca.pem"))
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(Path(folder, "server.pem"))
        flags = f"--blobHost 127.0.0.1 --blobPort {port} --oauth basic --cert server.pem --key server.pem"
        flags += " --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent"
        command = [npm_program("azurite@3", "azurite-blob"), *flags.split()]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                wait_until(lambda: is_listening(port))
                yield OneLake(f"https://127.0.0.1:{port}/devstoreaccount1", entra_url, Path(folder, "ca.pem"))
            finally:
                server.kill()
