"""The services that open an alert and later close it. Each must get one key for a message and its recovery."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from attrs import frozen


@frozen
class Pager:
    # The attribute of Apprise's service that holds the key. One that the URL gives is kept.
    key: str
    prepare: Callable[[Any], None] | None = None


def _close_by_alias(service: Any) -> None:
    """Apprise closes by the ids of the requests that it has stored, and with none it sends nothing and succeeds.

    Opsgenie and Jira take the alias in place of an id, with `identifierType=alias`.
    """
    request = service._fetch

    def by_alias(method: Any, url: str, payload: Any, params: Any = None) -> Any:
        return request(method, url, payload, params and {"identifierType": "alias"})

    service._fetch = by_alias
    service.store.get = lambda *_: [quote(service.alias, safe="")]


# By the name of Apprise's class.
PAGERS = {
    "NotifyAmonit": Pager("alias"),
    "NotifyFireHydrant": Pager("dedup"),
    "NotifyGoAlert": Pager("dedup"),
    "NotifyILert": Pager("dedup"),
    "NotifyIncidentIO": Pager("dedup"),
    "NotifyJira": Pager("alias", _close_by_alias),
    "NotifyOpsgenie": Pager("alias", _close_by_alias),
    "NotifyOpsiMate": Pager("dedup"),
    "NotifyPagerDuty": Pager("dedup"),
    "NotifyPagerTree": Pager("thirdparty"),
    "NotifySIGNL4": Pager("external_id"),
    "NotifySplunk": Pager("entity_id"),
    "NotifySquadcast": Pager("dedup"),
    "NotifyTeamPager": Pager("dedup"),
}


def set_thread(service: Any, url: str, thread: str) -> bool:
    """Whether the service is a pager."""
    if (pager := PAGERS.get(type(service).__name__)) is None:
        return False
    given = getattr(service, pager.key)
    # Apprise makes one id up for all of a Splunk routing key's alerts.
    if not given or given == f"{service.app_id}/{getattr(service, 'routing_key', '')}":
        setattr(service, pager.key, thread)
    # Or a recovery would page someone, where it should close their alert.
    if "action=" not in url:
        service.action = "map"
    if pager.prepare:
        pager.prepare(service)
    return True
