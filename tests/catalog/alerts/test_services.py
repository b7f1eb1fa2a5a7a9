"""What Apprise's own plugins send. Their requests are turned to a loopback server."""

import email
import email.policy
import html
import json
import re
import socket
from urllib.parse import urlsplit

import pytest
import requests
from aiosmtpd.controller import Controller
from msgspec.structs import replace

from dbtol.catalog.alerts.layouts import Notification, slack_attachment, teams_message
from dbtol.catalog.alerts.pagers import PAGERS
from tests.catalog.alerts.support import run
from tests.catalog.made import model, take

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
MARKUP = (
    "<!channel> <@U123> @here <at>Bob</at> <https://bad.example|click> [click](https://bad.example) "
    '<a href="//bad.example">click</a> **bold** `code` www.bad.example bad.example a@bad.example\nBcc: b@bad.example'
    " {{ app_id }} {{{app_body}}} {{DATE(2027-01-01T00:00:00Z)}}"
)
# What someone on call copies into a search, a selector or a query.
NAME, OWNER = "_stg_shop__orders.v2", "ann.lee@example.com"
ERROR = "analytics.raw.orders has no amount::int in models/orders.sql:1:11 (tag:daily)"
LINK = "https://catalog.example/incidents?project=p&environment=prod"


@pytest.fixture
def to_loopback(inbox, monkeypatch):
    """Every connection is refused but one to loopback, in case a plugin does not send through `requests`."""
    send, resolve = requests.Session.request, socket.getaddrinfo

    def only_loopback(host, *more, **named):
        assert host in ("127.0.0.1", "localhost", socket.gethostname()), host
        return resolve(host, *more, **named)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)

    def to_loopback(session, method, url, **more):
        return send(session, method, inbox.address + urlsplit(url).path, **more)

    monkeypatch.setattr(requests.Session, "request", to_loopback)


@pytest.fixture
def break_and_recover(to_loopback, catalog, ask, inbox, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_DBT_CATALOG_ADDRESS", "https://catalog.example")

    def break_and_recover(to):
        assert ask("alert", "add", "team", "--to", to).code == 0
        nodes = [
            replace(model("a", meta={"owner": MARKUP}), name=MARKUP),
            replace(model("b", meta={"owner": OWNER}), name=NAME),
        ]
        broken = run(0, nodes, statuses={MARKUP: "error", NAME: "error"})
        broken = replace(broken, results=tuple(replace(each, message=f"{ERROR} {MARKUP}") for each in broken.results))
        for each in (broken, run(0, nodes)):
            take(catalog, each)
            assert (done := ask("alert", "send")).code == 0, done.stderr
        return inbox.take()

    return break_and_recover


def assert_can_be_copied(opening, recovery):
    assert all(each in opening for each in (NAME, OWNER, ERROR)) and NAME in recovery


def assert_has_no_url(text):
    assert "click" in text and not re.search(r"://bad|www\.bad", text)


@pytest.mark.parametrize("options", ["", "?blocks=no&format=markdown"])
def test_slack_gets_exact_plain_text(break_and_recover, options):
    messages = break_and_recover(f"slack://T1/B2/C3{options}")
    assert [each["path"] for each in messages] == ["/services/T1/B2/C3"] * 2
    texts = []
    for message in messages:
        (attachment,) = message["attachments"]
        title, link, *body = (each["text"] for each in attachment["blocks"])
        assert link == {"type": "mrkdwn", "text": f"<{LINK.replace('&', '&amp;')}|Open in the catalog>"}
        assert {(each["type"], each["emoji"]) for each in (title, *body)} == {("plain_text", False)}
        texts.append("\n".join(each["text"] for each in body))
        assert len(title["text"]) <= 150 and "<" not in title["text"] + texts[-1] + attachment["fallback"]
        assert_has_no_url(attachment["fallback"])
        assert MARKUP in html.unescape(texts[-1])
    assert_can_be_copied(*texts)


def test_teams_gets_exact_text_runs(break_and_recover):
    cards = [each["attachments"][0]["content"] for each in break_and_recover("workflows://127.0.0.1/flow/signature")]
    texts = []
    for card in cards:
        assert "entities" not in card["msteams"] and [each["url"] for each in card["actions"]] == [LINK]
        assert {each["type"] for each in card["body"]} == {"RichTextBlock"}
        texts.append("\n".join(run["text"] for block in card["body"] for run in block["inlines"]))
        assert MARKUP.partition("{{DATE")[0] in texts[-1] and "{{DATE(" not in texts[-1]
    assert_can_be_copied(*texts)


def test_slack_and_teams_get_no_more_than_they_take(url):
    huge = Notification(title="&" * 50_000, body="\n\n".join(["<\n" * 5000] * 99), type="failure", thread="")
    title, *body = (each["text"]["text"] for each in slack_attachment(huge, "#000")["blocks"])
    assert title == "&amp;" * 30 and len(body) < 50 and max(map(len, body)) <= 3000
    assert len(json.dumps(teams_message(huge))) < 28_000


@pytest.mark.parametrize("to", ["mmost://127.0.0.1/token", "slack://T1/Ft2/3/token?mode=workflow"])
def test_other_chats_get_mentions_and_urls_broken_but_names_whole(break_and_recover, to):
    texts = [each["text"] for each in break_and_recover(to)]
    assert_has_no_url(texts[0])
    assert not re.search(r"<[!@/a]|\s@\w|\]\(", texts[0])
    assert_can_be_copied(*texts)


def test_pagerduty_gets_no_more_than_it_takes(break_and_recover):
    page, _ = break_and_recover("pagerduty://integration@key")
    assert len(page["payload"]["summary"]) <= 1024


# The field with the alert's key, the field that says what to do, and its values to open and to close.
PAGER_REQUESTS = {
    "amonit://token@instance": ("alias", "action", "trigger", "resolve"),
    "firehydrant://token": ("idempotency_key", "status", "OPEN", "CLOSED"),
    "goalert://127.0.0.1/ab12cd34-ab12-4cd3-8ab1-ab12cd34ef56": ("dedup", "action", None, "close"),
    "ilert://key": ("alertKey", "eventType", "ALERT", "RESOLVE"),
    "incidentio://source/token": ("deduplication_key", "status", "firing", "resolved"),
    "opsimate://key@127.0.0.1": ("id", "status", "firing", "resolved"),
    "pagerduty://integration@key": ("dedup_key", "event_action", "trigger", "resolve"),
    "pagertree://int_integration": ("id", "event_type", "create", "resolve"),
    "signl4://secret": ("X-S4-ExternalID", "X-S4-Status", None, "resolved"),
    "splunk://routing@key": ("entity_id", "message_type", "CRITICAL", "RECOVERY"),
    "squadcast://key": ("event_id", "status", "trigger", "resolve"),
    "teampager://1234567890/tpwh_secret": ("dedupKey", "status", "firing", "resolved"),
}


@pytest.fixture
def two_incidents(to_loopback, catalog, ask, inbox):
    """Both open, and then the first recovers before the second. Each `alert send` starts Apprise anew."""

    def two_incidents(to):
        inbox.reply = {"requestId": "not-an-alert-id"}
        assert (done := ask("alert", "add", "team", "--to", to)).code == 0, done.stderr
        for failing in ("a", "ab", "b", ""):
            take(catalog, run(0, [model("a"), model("b")], statuses=dict.fromkeys(failing, "error")))
            assert (done := ask("alert", "send")).code == 0, done.stderr
        return inbox.take()

    return two_incidents


@pytest.mark.parametrize("to", PAGER_REQUESTS)
def test_a_pager_gets_a_key_for_each_alert_and_closes_it_by_that(two_incidents, to):
    key, action, opens, closes = PAGER_REQUESTS[to]
    sent = two_incidents(to)
    assert [each.get(action) for each in sent] == [opens, opens, closes, closes]
    first, second, *closed = (each[key] for each in sent)
    assert first != second and closed == [first, second]


@pytest.mark.parametrize(
    "to, path", [("opsgenie://key/#data", "/v2/alerts"), ("jira://key", "/jsm/ops/integration/v2/alerts")]
)
def test_opsgenie_and_jira_close_each_alert_by_its_alias(two_incidents, to, path):
    first, second, *closed = two_incidents(to)
    assert first["path"] == second["path"] == path and first["alias"] != second["alias"]
    assert [(each["path"], each["identifierType"]) for each in closed] == [
        (f"{path}/{each['alias']}/close", "alias") for each in (first, second)
    ]


def test_every_pager_is_tested(url):
    assert len(PAGERS) == len(PAGER_REQUESTS) + 2


@pytest.mark.slow
def test_a_receiver_that_answers_after_5_seconds_gets_one_copy(catalog, add, told, inbox):
    add()
    inbox.delay = 5
    take(catalog, run(statuses={"orders": "error"}))
    assert len(told()) == 1


def test_a_receiver_that_never_answers_gets_two_copies_and_holds_up_nothing(catalog, ask, inbox):
    assert ask("alert", "add", "team", "--to", f"{inbox.url()}?rto=0.1").code == 0
    inbox.delay = 0.3
    take(catalog, run(statuses={"orders": "error"}))
    assert [ask("alert", "send").code for _ in range(3)] == [1, 0, 0]
    assert "no answer in 0.1 s" in ask("alert", "list").stdout
    inbox.delay = 0
    take(catalog, run())
    assert ask("alert", "send").code == 0
    assert [each["type"] for each in inbox.take()] == ["failure", "failure", "success"]


@pytest.fixture
def smtp():
    class Handler:
        def __init__(self):
            self.envelopes = []

        async def handle_RCPT(self, server, session, envelope, address, options):
            if address.startswith("typo"):
                return "550 No such user"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, server, session, envelope):
            self.envelopes.append(envelope)
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(Handler(), hostname="127.0.0.1", port=port)
    server.start()
    yield server
    server.stop()


def mails_at(smtp):
    return [email.message_from_bytes(each.content, policy=email.policy.default) for each in smtp.handler.envelopes]


def test_email_has_only_our_link_and_reads_as_the_exact_text(break_and_recover, smtp, browser_page):
    break_and_recover(f"mailto://127.0.0.1:{smtp.port}?from=dbt@example.com&to=team@example.com")
    assert [each.rcpt_tos for each in smtp.handler.envelopes] == [["team@example.com"]] * 2
    opening, recovery = mails_at(smtp)
    assert "resolved" in recovery["Subject"] and opening["Bcc"] is recovery["Bcc"] is None
    source, plain = (opening.get_body((kind,)).get_content() for kind in ("html", "plain"))
    assert set(re.findall(r"<(\w+)", source)) == {"a", "br", "span"} and "bad.example" not in source
    browser_page.set_content(source)
    assert [each.get_attribute("href") for each in browser_page.locator("a").all()] == [LINK]
    copied = browser_page.evaluate("getSelection().selectAllChildren(document.body), getSelection().toString()")
    for text in (copied, plain):
        assert text.startswith(LINK)
        assert_has_no_url(opening["Subject"] + text)
        assert_can_be_copied(text, recovery.get_body(("plain",)).get_content())


def test_a_mistyped_recipient_neither_repeats_nor_holds_up_the_mail_of_the_others(break_and_recover, smtp, ask):
    to = "typo1@example.com,team@example.com"
    break_and_recover(f"mailto://127.0.0.1:{smtp.port}?from=dbt@example.com&format=text&to={to}")
    assert ["resolved" in each["Subject"] for each in mails_at(smtp)] == [False, True]
    assert ERROR in mails_at(smtp)[0].get_content()
    done = ask("alert", "test", "team")
    assert done.code and "reached only some of its recipients" in done.stderr
