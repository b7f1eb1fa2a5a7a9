"""Whatever configures the OpenLineage client configures us."""

import json
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

import pytest
import trustme
from openlineage.client import OpenLineageClient
from openlineage.client.serde import Serde

from dbtol.delivery.transports.client_events import to_client_event
from tests.support.backend import Backend
from tests.support.events import assert_whole_and_in_order, end_of
from tests.support.kafka import Broker
from tests.support.programs import free_port

pytestmark = pytest.mark.slow

EVENTS = 42
OWN_TRANSPORT = """
from openlineage.client.event_v2 import RunEvent
from openlineage.client.transport import Config, Transport

class Mine(Transport):
    kind, config_class = "mine", Config
    def __init__(self, config): pass
    def emit(self, event):
        assert type(event) is RunEvent
        print(event.eventType.value, event.job.facets["jobType"].jobType, event.run.facets["dbt_run"].project_name)
"""


def send(shop, transport, *words, **variables):
    variables = {"OPENLINEAGE_DBT_STALL_TIMEOUT": "20"} | variables
    return shop.run(*words or ["send-events"], OPENLINEAGE__TRANSPORT=json.dumps(transport), **variables)


def by_run(events):
    return {(event["run"]["runId"], event["eventType"]): event for event in events}


def test_the_fast_path_sends_what_the_clients_emit_would(shop, backend, monkeypatch):
    bare = shop.run("send-events", OPENLINEAGE_DBT_STALL_TIMEOUT="20").events
    config = {
        "transport": backend.transport(
            endpoint="x/lineage?tenant=1",
            compression="gzip",
            auth={"type": "api_key", "apiKey": "a-long-key-1"},
            custom_headers={"X-Team": "data"},
        ),
        "filters": [{"type": "regex", "regex": r"test\."}, {"type": "exact", "match": "seed.shop.countries"}],
        "tags": {"job": {"team": "data"}, "run": {"TIER": "overridden", "extra": "1"}},
        "facets": {
            "environment_variables": ["REGION"],
            "source_code_location": {"disabled": False, "repo_url": "https://git.example.com/shop", "version": "abc"},
        },
    }
    shop.write({"openlineage.yml": config})
    assert (
        shop.run("send-events", REGION="eu", OPENLINEAGE__TRANSPORT=None, OPENLINEAGE_DBT_STALL_TIMEOUT="20").code == 0
    )
    ours, (our_path, our_headers) = backend.events, backend.requests[-1]

    backend.events = []
    monkeypatch.setenv("REGION", "eu")
    monkeypatch.chdir(shop.project)
    client = OpenLineageClient()
    for event in bare:
        client.emit(to_client_event(event))
    assert 0 < len(ours) < EVENTS and by_run(ours) == by_run(backend.events)
    path, headers = backend.requests[-1]
    assert (our_path, our_headers | {"Content-Length": ""}) == (path, headers | {"Content-Length": ""})


def test_the_clients_objects_lose_nothing(shop):
    for event in shop.run("send-events", OPENLINEAGE_DBT_STALL_TIMEOUT="20").events:
        assert Serde.to_dict(to_client_event(event)) == event


def test_tls_with_a_private_authority_and_a_client_certificate(shop):
    authority = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    authority.cert_pem.write_to_path(shop.root / "ca.pem")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(shop.root / "client.pem")
    with Backend(context) as backend:
        distrusting = send(shop, backend.transport(), OPENLINEAGE_DBT_STALL_TIMEOUT="2")
        assert distrusting.code == 1 and "CERTIFICATE_VERIFY_FAILED" in distrusting.stderr
        files = {"caCertPath": str(shop.root / "ca.pem"), "clientCertPath": str(shop.root / "client.pem")}
        assert send(shop, backend.transport(sslContext=files), "flush").code == 0
    assert len(backend.events) == EVENTS


def test_tls_checks_the_hosts_name_unless_told_not_to_verify(shop):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("another.example.com").configure_cert(context)
    authority.cert_pem.write_to_path(shop.root / "ca.pem")
    with Backend(context) as backend:
        trusting = {"REQUESTS_CA_BUNDLE": shop.root / "ca.pem", "OPENLINEAGE_DBT_STALL_TIMEOUT": "2"}
        assert "mismatch" in send(shop, backend.transport(), **trusting).stderr
        assert send(shop, backend.transport(verify=False), "flush").code == 0
    assert len(backend.events) == EVENTS


@pytest.mark.parametrize(
    "pieces",
    [
        [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", b"2\r\n{}\r\n", b"0\r\n\r\n"],
        [b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 2", b"01 Created\r\nContent-Length: 0\r\n\r\n"],
        [b"HTTP/1.0 200 OK\r\n\r\nuntil the connection ends", None],
        [b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 200000\r\n\r\n", b"x" * 200_000, None],
        [b"HTTP/1.1 204 No Content\r\n\r\n"],
        [b"HTTP/1.1 200\nX-Name: caf\xe9\nContent-Length: 2\n\n{}"],
    ],
    ids=["chunked", "informational", "old", "long", "empty", "sloppy"],
)
def test_each_form_of_answer_counts_once(shop, backend, pieces):
    backend.answer = lambda event, size: pieces
    assert (send(shop, backend.transport()).code, len(backend.events)) == (0, EVENTS)


@pytest.mark.parametrize(
    ("pieces", "said"),
    [
        ([None], "closed without an answer"),
        ([b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 O", None], "closed without an answer"),
        ([b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}and more than it said"], "the answer is not HTTP"),
        ([b"SSH-2.0-OpenSSH\r\n"], "the answer is not HTTP"),
    ],
)
def test_what_is_no_whole_answer_keeps_the_events(shop, backend, pieces, said):
    backend.answer = lambda event, size: pieces
    done = send(shop, backend.transport(), OPENLINEAGE_DBT_STALL_TIMEOUT="0.5")
    assert (done.code, f"{EVENTS} kept" in done.stderr, said in done.stderr) == (1, True, True)


def test_a_line_break_in_a_key_makes_no_header(shop, backend):
    done = shop.run("send-events", **backend.variables, OPENLINEAGE_API_KEY="a-long-key-1\r\nX-More: 1")
    assert (done.code, backend.requests) == (1, [])
    assert "'Authorization' holds a line break" in done.stderr and "a-long-key" not in done.stderr


def test_a_proxy_from_the_environment(shop, backend):
    behind = f"http://127.0.0.1:{free_port()}"
    variables = {"http_proxy": backend.url.replace("//", "//me:pw@"), "no_proxy": None, "NO_PROXY": None}
    assert send(shop, {"type": "http", "url": behind}, **variables).code == 0
    path, headers = backend.requests[0]
    assert (path, headers["Proxy-Authorization"]) == (f"{behind}/api/v1/lineage", "Basic bWU6cHc=")


def test_tls_through_a_proxys_tunnel(shop):
    authority, context, asked = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(shop.root / "ca.pem")

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
            with socket.create_connection(("127.0.0.1", backend.port)) as upstream:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=copy, args=[upstream, self.connection], daemon=True).start()
                copy(self.connection, upstream)

    with Backend(context) as backend, socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        address = f"http://me:pw@127.0.0.1:{proxy.server_address[1]}"
        variables = {"https_proxy": address, "no_proxy": None, "NO_PROXY": None}
        done = send(shop, backend.transport(), REQUESTS_CA_BUNDLE=shop.root / "ca.pem", **variables)
        proxy.shutdown()
    assert (done.code, len(backend.events), done.stderr.count("\n")) == (0, EVENTS, 1)
    assert asked[0].startswith(f"CONNECT 127.0.0.1:{backend.port}") and "Basic bWU6cHc=" in asked[0]
    assert "Proxy-Authorization" not in backend.requests[0][1]


def test_user_info_in_the_url_authenticates_and_is_not_shown(shop, backend):
    done = send(shop, {"type": "http", "url": backend.url.replace("//", "//me:pw@")})
    assert backend.requests[0][1]["Authorization"] == "Basic bWU6cHc=" and "pw@" not in done.stderr


def test_a_redirect_that_keeps_the_post_is_followed(shop, backend):
    with Backend() as front:
        front.answer = lambda *_: (308, {"Location": backend.url})
        assert send(shop, front.transport(auth={"type": "api_key", "apiKey": "a-long-key-1"})).code == 0
    assert len(backend.events) == EVENTS
    assert "Authorization" in front.requests[0][1] and "Authorization" not in backend.requests[0][1]


@pytest.mark.parametrize("kind", ["async_http", "datadog"])
def test_transports_that_would_hide_a_loss_keep_their_events(shop, kind):
    backend = Backend()
    transport = {"type": kind, "url": backend.url, "site": backend.url, "apiKey": "a-long-key-1"}
    assert send(shop, transport, OPENLINEAGE_DBT_STALL_TIMEOUT="0.3").code == 1
    with backend:
        assert send(shop, transport, "flush").code == 0
    assert_whole_and_in_order(backend.events)


def test_a_dead_child_of_a_composite_neither_loses_nor_repeats(shop, backend):
    dead = Backend()
    transport = {"type": "composite", "transports": {"a": dead.transport(), "b": backend.transport()}}
    assert send(shop, transport, OPENLINEAGE_DBT_STALL_TIMEOUT="2").code == 1
    with dead:
        assert send(shop, transport, "flush").code == 0
    assert len(dead.events) == len(backend.events) == EVENTS


def test_a_composite_of_fallbacks_sends_each_event_once(shop, backend):
    with Backend() as unused:
        children = [Backend().transport(), backend.transport(), unused.transport()]
        assert send(shop, {"type": "composite", "continue_on_success": False, "transports": children}).code == 0
    assert (len(backend.events), unused.events) == (EVENTS, [])


def test_a_type_in_any_case_works_and_an_unknown_one_is_named(shop, backend):
    children = [backend.transport() | {"type": "HTTP"}]
    assert send(shop, {"type": "Composite", "continue_on_success": False, "transports": children}).code == 0
    assert len(backend.events) == EVENTS
    done = send(shop, {"type": "https", "url": backend.url})
    assert done.code == 2 and "'https', which is none of" in done.stderr and " http," in done.stderr


def test_a_transformer(shop, backend):
    transport = {
        "type": "Transform",
        "transformer_class": "openlineage.client.transport.transform.JobNamespaceReplaceTransformer",
        "transformer_properties": {"new_job_namespace": "moved", "include_parent_facet": True},
        "transport": backend.transport(),
    }
    assert send(shop, transport).code == 0
    end = end_of(backend.events, "fct_orders")
    assert end["job"]["namespace"] == end["run"]["facets"]["parent"]["job"]["namespace"] == "moved"


def test_a_transport_of_the_users_own_gets_the_clients_objects(shop):
    done = send(shop.write({"mine.py": OWN_TRANSPORT}), {"type": "mine.Mine"}, PYTHONPATH=shop.project)
    assert (done.stdout.splitlines()[0], len(done.stdout.splitlines())) == ("START JOB shop", EVENTS)


def test_the_console_and_one_file_an_event(shop):
    assert json.loads(send(shop, {"type": "console"}).stderr.splitlines()[0])["eventType"] == "START"
    send(shop, {"type": "file", "log_file_path": "event"})
    assert len(list(shop.project.glob("event-*.json"))) == EVENTS


def test_airflows_settings_serve_only_where_the_client_has_none(shop, backend):
    (shop.target / "dbt-ol.json").unlink()
    airflow = {
        "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(backend.transport()),
        "AIRFLOW__OPENLINEAGE__NAMESPACE": "https://airflow/prod",
        "OPENLINEAGE_DBT_STALL_TIMEOUT": "20",
    }
    assert shop.run("send-events", OPENLINEAGE_NAMESPACE="own", **airflow).events[0]["job"]["namespace"] == "own"
    assert backend.events == []
    shop.run("send-events", OPENLINEAGE__TRANSPORT=None, **airflow)
    assert {event["job"]["namespace"] for event in backend.events} == {"https://airflow/prod"}


def test_kafka_keeps_order_under_one_key_and_shrinks_what_is_too_large(shop):
    broker = Broker()
    assert send(shop, broker.transport("lineage", **{"message.max.bytes": 6000})).code == 0
    messages = broker.messages("lineage", EVENTS)
    assert {message.key() for message in messages} == {b"run:dbt/dbt-run-shop"}
    events = [json.loads(message.value()) for message in messages]
    assert_whole_and_in_order(events)
    assert "dbt_omitted" in end_of(events, "dim_customers")["run"]["facets"]


@pytest.mark.parametrize("timeout_ms", [100, 300_000])
def test_kafka_with_its_broker_down_reports_no_success(shop, timeout_ms):
    config = {"bootstrap.servers": f"127.0.0.1:{free_port()}", "message.timeout.ms": timeout_ms}
    done = send(shop, {"type": "kafka", "topic": "t", "config": config}, OPENLINEAGE_DBT_STALL_TIMEOUT="1")
    assert done.code == 1 and f"{EVENTS} kept" in done.stderr and done.stderr.count("\n") == 1
