import json
import time
from urllib.parse import parse_qsl

import pytest

from tests.support.loopback import serving


class Inbox:
    """What a loopback server was sent as JSON."""

    status = 200
    delay = 0
    reply = b"ok"

    def __init__(self):
        self.received = []

    def answer(self, request):
        if self.status == 200:
            is_json = request.body.startswith(b"{")
            fields = json.loads(request.body) if is_json else dict(parse_qsl(request.body.decode()))
            self.received.append(fields | request.query | {"path": request.path})
        time.sleep(self.delay)
        return self.status, self.reply

    def url(self, path="hook"):
        return f"{self.address.replace('http', 'json')}/{path}"

    def take(self):
        found, self.received = self.received, []
        return found


@pytest.fixture
def inbox():
    inbox = Inbox()
    with serving(inbox.answer) as inbox.address:
        yield inbox


@pytest.fixture
def add(ask, inbox):
    """Adds a rule that sends to the inbox, at a path of its own name."""

    def add(name="team", *flags):
        done = ask("alert", "add", name, "--to", inbox.url(name), *flags)
        assert done.code == 0, done.stderr
        return done

    return add


@pytest.fixture
def told(ask, inbox):
    """Runs `alert send`, and gives the messages that arrived."""

    def told():
        done = ask("alert", "send")
        assert done.code == 0, done.stderr
        return inbox.take()

    return told
