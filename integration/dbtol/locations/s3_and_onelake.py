"""S3 and OneLake, through obstore: addresses, credentials, and errors in plain words."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

import requests

from dbtol.errors import DbtOlError
from dbtol.locations.base import DBT_CLOUD_EXAMPLE, ONELAKE_EXAMPLE, S3_EXAMPLE, LocationError
from dbtol.locations.http import TIMEOUTS, root_cause, service_url
from dbtol.messages import one_line
from dbtol.secrets import Secrets
from dbtol.settings import Settings

try:
    import botocore.exceptions  # type: ignore[import-untyped]
    from obstore.exceptions import BaseError
    from obstore.store import AzureStore, S3Store
except ImportError as error:
    raise DbtOlError(
        "S3 and OneLake need the `cloud` extra, and Python 3.11 or newer",
        hint="Run: pip install '/path/to/clone[cloud]'",
    ) from error

Client = S3Store | AzureStore

# obstore's own limit of 30 s is for a whole request, which a large manifest outlasts; and it retries for 3 minutes.
_CLIENT: Any = {"connect_timeout": "10s", "read_timeout": "30s", "timeout": "1h"}
_RETRY: Any = {"max_retries": 3, "retry_timeout": timedelta(seconds=15)}
_CREDENTIALS_LAST = timedelta(minutes=10)

_S3_ADDRESS = re.compile(r"(?is)s3a?://(?P<bucket>[\w.-]+)(?P<path>/.*)?")
_ONELAKE_HOST = r"(?P<host>[a-z0-9.-]*onelake)\.(?:dfs|blob)\.fabric\.microsoft\.com"
_ONELAKE_ADDRESSES = (
    re.compile(rf"(?i)https://{_ONELAKE_HOST}/(?P<workspace>[^/?]+)(?P<path>/[^/?]+/[^?]+)"),
    re.compile(rf"(?i)abfss://(?P<workspace>[^/@:]+)@{_ONELAKE_HOST}(?P<path>/[^/?]+/[^?]+)"),
)
_FAULTS = {
    "NoSuchBucket": "there is no such bucket",
    "InvalidAccessKeyId": "the access key id is not known",
    "SignatureDoesNotMatch": "the secret access key is wrong",
    "ExpiredToken": "the credentials have expired",
    "AccessDenied": "access is denied. Reading needs s3:ListBucket and s3:GetObject, and uploading s3:PutObject",
    "AuthorizationHeaderMalformed": "the bucket is in another region",
    "redirect without LOCATION": "the bucket is in another region",
    "ContainerNotFound": "there is no such workspace",
}


class Store:
    """A folder in an object store. Nothing is called until `client` is used."""

    def __init__(self, address: str, connect: Callable[[], Client], secret: str | None) -> None:
        self.address = address
        self._connect = connect
        self._secrets = Secrets([secret or ""])

    @cached_property
    def client(self) -> Client:
        return self._connect()

    @contextmanager
    def errors(self, verb: str = "read") -> Iterator[None]:
        try:
            yield
        except (BaseError, FileNotFoundError, botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError) as e:
            # The cause may quote a signed request.
            raise LocationError(f"{self.address} cannot be {verb}: {self._secrets.text(_reason(str(e)))}") from None


@contextmanager
def despite_odd_keys() -> Iterator[None]:
    """obstore gives up a whole listing at a key such as `a//b`, which S3 allows."""
    try:
        yield
    except BaseError as error:
        if "invalid path" not in str(error):
            raise


def _reason(text: str) -> str:
    if known := next((words for code, words in _FAULTS.items() if code in text), None):
        return known
    summary, _, details = text.partition("Debug source:")
    if answer := re.search(r"<Code>(.*?)</Code>.*?<Message>([^<\n]*)", summary, re.DOTALL):
        return f"{answer[2]} ({answer[1]})"
    if status := re.search(r"status code: (\d{3}[\w ]*)", summary):
        return f"it answers {status[1]}"
    causes = re.findall(r'message: "(.*)"|\b(TimedOut|InvalidCertificate)\b', details)
    if "invalid list response" in summary:
        return "the endpoint does not answer as an object store does"
    if not causes and "error sending request" in summary:
        return "no connection could be made. Check the endpoint, and whether it takes http or https"
    return "".join(causes[-1]) if causes else one_line(summary)[:300]


def _prefix(path: str | None) -> str:
    """People also paste the path of the manifest."""
    parts = [part for part in (path or "").removesuffix("/manifest.json").split("/") if part not in ("", ".")]
    if ".." in parts or not "".join(parts).isprintable():
        raise DbtOlError("the path of a location may hold neither `..` nor control characters")
    return "/".join(parts)


def s3_store(address: str, options: Mapping[str, str], settings: Settings) -> Store:
    if not (found := _S3_ADDRESS.fullmatch(address)):
        raise DbtOlError(f"an S3 address looks like {S3_EXAMPLE}, with no keys in it")
    bucket, prefix = found["bucket"], _prefix(found["path"])
    key, secret = options.get("access_key_id"), options.get("secret_access_key")
    if bool(key) != bool(secret):
        raise DbtOlError("S3 needs both an access key id and a secret access key, or neither")
    if key and not re.fullmatch(r"[!-~]+", key):  # obstore would panic.
        raise DbtOlError("the access key id holds a space, a line break or a character that no key has")
    if not re.fullmatch(r"[a-zA-Z0-9_-]*", options.get("region", "")):
        raise DbtOlError(f"{options['region']!r} is not a region, such as eu-west-1")
    endpoint = options.get("endpoint") and service_url(options["endpoint"], "the S3 endpoint", plain_http=True)

    def connect() -> Client:
        import botocore.session  # type: ignore[import-untyped]

        # obstore alone knows no profiles or SSO, and would mix given keys with the environment's session token.
        session = botocore.session.Session()
        credentials = botocore.credentials.Credentials(key, secret) if key else session.get_credentials()
        if credentials is None:
            raise LocationError(
                "there are no AWS credentials", hint="Give an access key, or set up a profile, a role or AWS_* keys."
            )
        credentials.get_frozen_credentials()  # Fails here, where the error is still botocore's own.

        def provide() -> Any:
            now = credentials.get_frozen_credentials()
            keys = {"access_key_id": now.access_key, "secret_access_key": now.secret_key, "token": now.token}
            return keys | {"expires_at": datetime.now(timezone.utc) + _CREDENTIALS_LAST}

        region = options.get("region") or settings.aws_region or session.get_config_variable("region")
        config: Any = {"region": region or "us-east-1"} | ({"endpoint": endpoint} if endpoint else {})
        return S3Store(
            bucket,
            prefix=prefix or None,
            config=config,
            client_options=_CLIENT | {"allow_http": True},
            retry_config=_RETRY,
            credential_provider=provide,
        )

    return Store(f"s3://{bucket}/{prefix}".rstrip("/"), connect, secret)


def onelake_place(address: str) -> tuple[str, str, str]:
    """Its host, workspace and prefix."""
    # We take the URL apart because obstore encodes a space in the workspace's name twice.
    if not (found := next(filter(None, (form.fullmatch(address) for form in _ONELAKE_ADDRESSES)), None)):
        others = f"For S3, write {S3_EXAMPLE}, and for dbt Cloud {DBT_CLOUD_EXAMPLE}."
        raise DbtOlError(f"a OneLake address looks like {ONELAKE_EXAMPLE}", hint=others)
    return found["host"].lower(), unquote(found["workspace"]), _prefix(unquote(found["path"]))


def onelake_store(host: str, workspace: str, prefix: str, options: Mapping[str, str], settings: Settings) -> Store:
    def connect() -> Client:
        first = [_entra_token(options, settings)]  # Fails here, where the error is still ours.
        endpoint = settings.onelake_endpoint or f"{host}.blob.fabric.microsoft.com"
        return AzureStore(
            workspace,
            prefix=prefix,
            account_name="onelake",
            endpoint=service_url(endpoint, Settings.onelake_endpoint.name),
            client_options=_CLIENT,
            retry_config=_RETRY,
            credential_provider=lambda: first.pop() if first else _entra_token(options, settings),
        )

    shown = f"https://{host}.dfs.fabric.microsoft.com/{quote(workspace)}/{quote(prefix)}"
    return Store(shown, connect, options["client_secret"])


def _entra_token(options: Mapping[str, str], settings: Settings) -> Any:
    """Left to itself, obstore prefers any storage key in the environment to the client secret."""
    authority = settings.azure_authority_host or "login.microsoftonline.com"
    authority = service_url(authority, Settings.azure_authority_host.name)
    form = {"grant_type": "client_credentials", "scope": "https://storage.azure.com/.default"}
    form |= {name: options[name] for name in ("client_id", "client_secret")}
    url = f"{authority}/{quote(options['tenant_id'], safe='')}/oauth2/v2.0/token"
    try:
        answer = requests.post(url, form, timeout=TIMEOUTS, allow_redirects=False).json()
    except requests.RequestException as error:
        raise LocationError(f"{authority} gives no token: {root_cause(error)}") from None
    if "access_token" not in answer:
        reason = re.split(r"[\r\n]|Trace ID", str(answer.get("error_description") or answer.get("error")))[0]
        reason = Secrets([options["client_secret"]]).text(reason.strip())
        raise LocationError(f"Microsoft Entra refuses the tenant id, client id or client secret: {reason}")
    lasts = timedelta(seconds=int(answer["expires_in"]))
    return {"token": answer["access_token"], "expires_at": datetime.now(timezone.utc) + lasts}
