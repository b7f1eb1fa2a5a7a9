"""The CI recipes in the docs, run against stand-ins for GitHub's and GitLab's comments."""

import json
import re

import pytest
import yaml

from tests.governance.review.projects import changed
from tests.support import loopback
from tests.support.workspace import DBT_OL, ROOT

pytestmark = pytest.mark.slow
TOKEN = "a-token-for-comments"
# The paths of a request's comments and of one comment, and the method that edits one.
APIS = {
    "github": ("/repos/acme/shop/issues/7/comments", "/repos/acme/shop/issues/comments/", "PATCH"),
    "gitlab": ("/projects/3/merge_requests/7/notes", "/projects/3/merge_requests/7/notes/", "PUT"),
}


def recipe(service):
    github, gitlab = map(yaml.safe_load, re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/review.md").read_text()))
    steps = [each.get("run", "") for each in github["jobs"]["review"]["steps"]]
    (command,) = (each for each in (steps if service == "github" else gitlab["review"]["script"]) if "review" in each)
    return command.replace("dbt-ol", DBT_OL)


def variables(service, url, space):
    if service == "gitlab":
        request = {"CI_MERGE_REQUEST_PROJECT_ID": 3, "CI_MERGE_REQUEST_IID": 7}
        return {"GITHUB_ACTIONS": None, "CI_API_V4_URL": url, "GITLAB_TOKEN": TOKEN, **request}
    space.write({"event.json": {"pull_request": {"number": 7}}})
    files = {"GITHUB_EVENT_PATH": space.project / "event.json", "GITHUB_STEP_SUMMARY": space.project / "summary.md"}
    return {
        "GITHUB_ACTIONS": "true",
        "GITHUB_API_URL": url,
        "GITHUB_REPOSITORY": "acme/shop",
        "GITHUB_TOKEN": TOKEN,
        **files,
    }


@pytest.mark.parametrize("service", APIS)
def test_a_recipe_keeps_one_comment_and_falls_back_without_the_right(tmp_path, service):
    thread, one, edit = APIS[service]
    comments, may_write = ["Looks good."] * 120, True

    def answer(request):
        assert request.headers["Authorization"] == f"Bearer {TOKEN}"
        if (request.method, request.path) == ("GET", thread):
            size, page = int(request.query["per_page"]), int(request.query["page"])
            return 200, [{"id": at, "body": body} for at, body in enumerate(comments)][(page - 1) * size :][:size]
        if not may_write:
            return 403, {}
        if (request.method, request.path) == ("POST", thread):
            comments.append(json.loads(request.body)["body"])
        else:
            assert request.method == edit
            comments[int(request.path.removeprefix(one))] = json.loads(request.body)["body"]
        return 200, {}

    space = changed(tmp_path, {"models/orders.sql": "select * from range(<<5|4>>)"})
    with loopback.serving(answer) as url:

        def run():
            return space.run("-c", recipe(service), program="sh", NO_PROXY="*", **variables(service, url, space))

        assert run().code == 0 and "orders: 1 row fewer." in comments[120]
        space.write({"models/orders.sql": "select * from range(7)"})
        assert run().code == 0 and len(comments) == 121 and "orders: 2 rows more." in comments[120]
        may_write = False
        done = run()
    assert done.code == 0 and "answered 403" in done.stderr and TOKEN not in done.stderr
    fallback = "summary.md" if service == "github" else "review.md"
    assert "orders: 2 rows more." in (space.project / fallback).read_text()
