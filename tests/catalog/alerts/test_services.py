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
def break_and_recover(catalog, ask, inbox, monkeypatch):
    send = requests.Session.request
    monkeypatch.setenv("OPENLINEAGE_DBT_CATALOG_ADDRESS", "https://catalog.example")

    def to_loopback(session, method, url, **more):
        return send(session, method, inbox.address + urlsplit(url).path, **more)

    monkeypatch.setattr(requests.Session, "request", to_loopback)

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


def test_pagerduty_is_paged_and_then_resolved(break_and_recover):
    page, resolution = break_and_recover("pagerduty://integration@key")
    assert (page["event_action"], resolution["event_action"]) == ("trigger", "resolve")
    assert page["dedup_key"] == resolution["dedup_key"] and len(page["payload"]["summary"]) <= 1024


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
