"""Puts a review on its pull request, as one comment that each later review replaces."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import requests
from attrs import frozen

from dbtol.messages import log

_TIMEOUT_SECONDS = 30
_MOST_PAGES = 30


@frozen
class _Thread:
    # Of the list of its comments, and of one comment less its id.
    url: str
    comment_url: str
    edit_method: str
    token: str


def post_comment(markdown: str, about: str, env: Mapping[str, str]) -> None:
    """A repository's projects each get a comment, by `about`. Where none can be made, it warns and does not raise."""
    marker = f"<!-- dbt-ol review {hashlib.sha256(about.encode()).hexdigest()[:12]} -->"
    try:
        _upsert(_github(env) if env.get("GITHUB_ACTIONS") else _gitlab(env), marker, f"{marker}\n{markdown}")
        return
    except KeyError as missing:
        reason = f"{missing.args[0]} is not set"
    except requests.HTTPError as error:
        reason = f"the server answered {error.response.status_code}"
    except (OSError, ValueError) as error:
        # Its text may quote the token.
        reason = f"of a {type(error).__name__}"
    log.warning("there is no comment on the request, because %s", reason)
    if summary := env.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(summary).open("a", encoding="utf-8") as file:
                file.write(f"{markdown}\n")
        except OSError as error:
            log.warning("%s cannot be written: %s", summary, error.strerror)


def _github(env: Mapping[str, str]) -> _Thread:
    number = json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]["number"]
    issues = f"{env['GITHUB_API_URL']}/repos/{env['GITHUB_REPOSITORY']}/issues"
    return _Thread(f"{issues}/{number}/comments", f"{issues}/comments", "PATCH", env["GITHUB_TOKEN"])


def _gitlab(env: Mapping[str, str]) -> _Thread:
    request = f"projects/{env['CI_MERGE_REQUEST_PROJECT_ID']}/merge_requests/{env['CI_MERGE_REQUEST_IID']}"
    notes = f"{env['CI_API_V4_URL']}/{request}/notes"
    return _Thread(notes, notes, "PUT", env["GITLAB_TOKEN"])


def _upsert(thread: _Thread, marker: str, body: str) -> None:
    def call(method: str, url: str, content: object = None) -> requests.Response:
        headers = {"Authorization": f"Bearer {thread.token}"}
        response = requests.request(method, url, json=content, headers=headers, timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
        return response

    for page in range(1, _MOST_PAGES + 1):
        if not (comments := call("GET", f"{thread.url}?per_page=100&page={page}").json()):
            break
        if ours := [each["id"] for each in comments if (each.get("body") or "").startswith(marker)]:
            call(thread.edit_method, f"{thread.comment_url}/{ours[0]}", {"body": body})
            return
    call("POST", thread.url, {"body": body})
