"""Namespaces from the keys of a profile's target. Nothing here calls the network."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from dbtol.errors import ProjectError

Target = Mapping[str, Any]
Namespace = Callable[[Target], str]


def first(target: Target, *keys: str) -> Any:
    """The first value given. Keys are looked up one by one, since looking one up renders it."""
    return next((value for key in keys if (value := target.get(key)) not in (None, "")), None)


def required(target: Target, *keys: str) -> str:
    if (value := first(target, *keys)) is None:
        raise ProjectError(
            f"the profile's target has no `{keys[0]}` to name datasets by",
            hint="Set OPENLINEAGE_DBT_DATASET_NAMESPACE to name them yourself.",
        )
    return str(value)


def bare_host(typed: str) -> str:
    """Without scheme, user info, path or query, and in lower case."""
    return re.split(r"[/?#;]", typed.strip().split("://")[-1].rpartition("@")[2])[0].lower()


def server(scheme: str, default_port: int | None, *host_keys: str) -> Namespace:
    return lambda target: _address(scheme, required(target, *host_keys or ["host"]), target, default_port)


def _address(scheme: str, typed_host: str, target: Target, default_port: int | None) -> str:
    # SQL Server's hosts may start with `tcp:`, and PostgreSQL takes the folder of a local socket.
    host = bare_host(typed_host).removeprefix("tcp:") or "localhost"
    host = f"[{host}]" if host.count(":") > 1 and "[" not in host else host
    if with_port := re.fullmatch(r"([^:]+|\[.+\])[:,] ?(\d+)", host):
        return f"{scheme}://{with_port[1]}:{with_port[2]}"
    port = first(target, "port") or default_port
    return f"{scheme}://{host}:{port}" if port else f"{scheme}://{host}"


def as_typed(scheme: str, host_key: str = "host", *, port: bool = True) -> Namespace:
    """openlineage-dbt's form. Raises KeyError where it has none."""
    return lambda target: f"{scheme}://{target[host_key]}" + (f":{target['port']}" if port else "")


def snowflake(target: Target) -> str:
    """As Airflow's provider has it, which also pads `org-account.privatelink` as if that were a region."""
    account = bare_host(required(target, "account")).removesuffix(".snowflakecomputing.com")
    names_organization = "." not in account and ("-" in account or "_" in account)
    return f"snowflake://{account}" if names_organization else _snowflake_locator(account)


def snowflake_upstream(target: Target) -> str:
    account = str(target["account"])
    label = account.partition(".")[0]
    return f"snowflake://{label}" if "-" in label else _snowflake_locator(account)


def _snowflake_locator(account: str) -> str:
    labels = account.split(".")
    return "snowflake://" + ".".join(labels + ["us-west-1", "aws"][len(labels) - 1 :])


def redshift(target: Target) -> str:
    host = bare_host(str(first(target, "host") or ""))
    endpoint = re.fullmatch(r"([^.]+)\.[^.]+\.([^.]+)\.[^.]+\.amazonaws\.com(?:\.cn)?", host)
    region = first(target, "region") or (endpoint and endpoint[2])
    if str(target.get("method")).startswith("iam") and first(target, "cluster_id") and region:
        host = f"{target['cluster_id']}.{region}"
    elif endpoint:
        host = f"{endpoint[1]}.{endpoint[2]}"
    return _address("redshift", host or required(target, "host"), target, 5439)


def athena(target: Target) -> str:
    return f"awsathena://athena.{required(target, 'region_name')}.amazonaws.com"


def athena_glue_catalog(target: Target) -> str | None:
    account = _account_of(first(target, "assume_role_arn"))
    return f"arn:aws:glue:{required(target, 'region_name')}:{account}" if account else None


def glue(target: Target) -> str:
    account = first(target, "account_id") or _account_of(first(target, "role_arn")) or required(target, "account_id")
    return f"arn:aws:glue:{required(target, 'region')}:{account}"


def _account_of(role_arn: object) -> str | None:
    fields = str(role_arn).split(":")
    return fields[4] if len(fields) > 4 else None


def fabric(target: Target) -> str:
    """As OpenLineage's Spark integration has it: without the zone's label or the default port."""
    address = _address("fabric-warehouse", required(target, "host", "server"), target, None).removesuffix(":1433")
    return re.sub(r"\.z[0-9a-f]{2}(?=\.datawarehouse\.fabric\.microsoft\.com\b)", "", address)


def spark_port(target: Target) -> int:
    # The adapter dials 443 whatever the method; these are the ports that openlineage-dbt and Cosmos name.
    return {"thrift": 10001, "session": 10000}.get(str(target.get("method")), 443)


def spark(target: Target) -> str:
    return _address("spark", required(target, "host"), target, spark_port(target))


def clickhouse(target: Target) -> str:
    plain, secure = (9000, 9440) if target.get("driver") == "native" else (8123, 8443)
    port = secure if str(target.get("secure")).lower() == "true" else plain
    return _address("clickhouse", first(target, "host") or "localhost", target, port)


def dremio(target: Target) -> str:
    if first(target, "software_host") or not first(target, "cloud_host"):
        return _address("dremio", required(target, "software_host"), target, 9047)
    return f"dremio://{bare_host(target['cloud_host'])}:443"


def duckdb(target: Target) -> str:
    return _duckdb_store(str(first(target, "path") or ":memory:"))


def duckdb_attached(target: Target) -> dict[str, str]:
    paths = [(str(entry["path"]), entry.get("alias")) for entry in target.get("attach") or () if entry.get("path")]
    return {str(alias or _duckdb_database(path)).lower(): _duckdb_store(path) for path, alias in paths}


def _duckdb_database(path: str) -> str:
    return re.split(r"[/\\:]", path.partition("?")[0])[-1].partition(".")[0]


def _duckdb_store(path: str) -> str:
    """The path as typed, less the tokens and passwords of MotherDuck, DuckLake and attached servers."""
    path = re.sub(r"(?<=://)[^/]*@", "", path)
    path = re.sub(r"(?i)\s*\b\w*(password|passwd|pwd|token|secret)\w*\s*=\s*('(\\.|[^'])*'|[^\s&]*)", "", path)
    return f"duckdb://{path.partition('?')[0].strip()}"


def generic(target: Target) -> str:
    host = first(target, "host", "server", "account") or "localhost"
    return _address(str(target["type"]), str(host), target, None)
