"""Hands a message to Apprise. A URL is a credential, so nothing that Apprise says of one is shown as it stands."""

import json
import logging
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

from attrs import frozen

from dbtol.catalog.alerts import layouts
from dbtol.catalog.alerts.layouts import Notification
from dbtol.catalog.alerts.pagers import set_thread
from dbtol.errors import DbtOlError
from dbtol.messages import one_line

_TIMEOUT_SECONDS = 60
# For a service's answer. Apprise's own 4 seconds would make a slow one get the message at every attempt.
_ANSWER_SECONDS = 30.0
_SHORTEST_SECRET = 4
# Apprise's classes whose messages a program reads, or that page someone, with no chat around the text.
_EXACT = frozenset({"NotifyJSON", "NotifyForm", "NotifyXML", "NotifyPagerDuty"})
_SECOND_URL = re.compile(r"[\s,;]\w+://")


@frozen
class Delivery:
    is_sent: bool
    # Why it was not sent, or why not to every recipient.
    problem: str | None = None
    # The service took the request and never answered, so sending it again may show it twice.
    may_have_arrived: bool = False


def service_name(url: str) -> str:
    if _SECOND_URL.search(url):
        raise DbtOlError("an alert takes one URL", hint="Add an alert for each.")
    return str(_service(url).service_name)


def notify(url: str, notification: Notification) -> Delivery:
    service = _service(url)
    from apprise import Apprise, OverflowMode

    if "overflow=" not in url:
        service.overflow_mode = OverflowMode.TRUNCATE
    if "rto=" not in url:
        service.socket_read_timeout = max(service.socket_read_timeout, _ANSWER_SECONDS)
    is_pager = set_thread(service, url, notification.thread)
    reached = _note_recipients(service)
    sender = Apprise()
    sender.add(service)
    with TemporaryDirectory() as folder:
        _use_own_layout(service, notification, Path(folder) / "message.json")
        with sender.notify(
            **_content(service, notification),
            notify_type=notification.type,
            timeout=_TIMEOUT_SECONDS,
            log_level=logging.DEBUG,
        ) as result:
            if result:
                return Delivery(is_sent=True)
            entries = list(result.logs())
    # Only a debug line tells this from a connection that was never made. A pager drops a second copy by its key.
    if not is_pager and any(f"(read timeout={service.socket_read_timeout})" in each.message for each in entries):
        problem = f"the service gave no answer in {service.socket_read_timeout:g} s"
        return Delivery(is_sent=False, problem=problem, may_have_arrived=True)
    said = " ".join(dict.fromkeys(each.message for each in entries if each.level in ("WARNING", "ERROR", "CRITICAL")))
    problem = one_line(_without_parts_of(url, said))[:300] or "the service did not take it"
    # One mistyped address must not make the others get it at every attempt, and nothing after it.
    return Delivery(is_sent=bool(reached) and service.overflow_mode != OverflowMode.SPLIT, problem=problem)


def _note_recipients(service: Any) -> list[object]:
    """Fills as they take the message. Apprise's result says only whether all of them did."""
    reached: list[object] = []
    mark = service.mark_delivered

    def note(key: object, *more: object, **named: object) -> None:
        reached.append(key)
        mark(key, *more, **named)

    service.mark_delivered = note
    return reached


def _use_own_layout(service: Any, notification: Notification, template: Path) -> None:
    """Apprise takes a layout for Slack or Teams only as a template file."""
    from apprise import NotifyType

    name = type(service).__name__
    if name == "NotifyWorkflows":
        layout = layouts.teams_message(notification)
    # A Slack workflow takes variables, and no blocks.
    elif name == "NotifySlack" and not service.workflow_path:
        layout = layouts.slack_attachment(notification, service.color(NotifyType(notification.type)))
        service.use_blocks = True
    else:
        return
    # Or Apprise would fill in a `{{ token }}` in an error's text.
    template.write_text(json.dumps(layout).replace("{{", "{\\u007b"), "ascii")
    service.template.add(str(template))


def _content(service: Any, notification: Notification) -> dict[str, Any]:
    from apprise import NotifyFormat

    name = type(service).__name__
    if name == "NotifyEmail" or service.notify_format == NotifyFormat.HTML:
        layout, body_format = layouts.mail_text, NotifyFormat.HTML
    else:
        layout, body_format = layouts.exact_text if name in _EXACT else layouts.chat_text, NotifyFormat.TEXT
    title, body = layout(notification)
    return {"title": title, "body": body, "body_format": body_format}


def _service(url: str) -> Any:
    try:
        from apprise import Apprise, AppriseAsset
    except ImportError:
        raise DbtOlError("alerts need Apprise", hint="Run: pip install '/path/to/clone[catalog]'") from None
    # Its debug lines hold whole URLs, and its errors parts of them.
    logger = logging.getLogger("apprise")
    logger.propagate = False
    logger.setLevel(logging.DEBUG)
    # Without images, which each reader would fetch from Apprise's site.
    asset = AppriseAsset(app_id="dbt-ol", app_desc="dbt-ol", image_url_mask="", image_url_logo="")
    service = Apprise.instantiate(url, asset=asset)
    if service is None:
        raise DbtOlError("the URL is not one that Apprise can send to", hint=_hint(url))
    if getattr(service, "template", None):
        raise DbtOlError("an alert's URL may not name a template", hint="Remove its `template` option.")
    return service


def _hint(url: str) -> str:
    if url.lower().startswith("http"):
        return "For a webhook that takes JSON, write jsons:// in place of https://, or json:// in place of http://."
    if url.lower().startswith("mailto"):
        return "Email is mailtos://USER:PASSWORD@HOST?from=ADDRESS&to=ADDRESS, with the password percent-encoded."
    return "Examples: slack://TOKEN_A/TOKEN_B/TOKEN_C, mailtos://user:password@example.com, json://host/path."


def _without_parts_of(url: str, text: str) -> str:
    parts = re.split(r"[/:@?&=#,]", url.partition("://")[2])
    for part in sorted({*parts, *map(unquote, parts)}, key=len, reverse=True):
        if len(part) >= _SHORTEST_SECRET:
            text = re.sub(re.escape(part), "***", text, flags=re.IGNORECASE)
    return text
