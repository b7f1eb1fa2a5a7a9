"""dbt Cloud's Admin and Discovery APIs on loopback, as far as we call them, after their published descriptions."""

import json
import re
from contextlib import ExitStack
from datetime import datetime, timedelta, timezone
from pathlib import Path

from tests.support.loopback import serving

SUCCESS, ERROR, CANCELLED = 10, 20, 30
_SET_UP = ("Clone git repository", "Create profile from connection Warehouse", "Invoke dbt with `dbt deps`")


def artifacts_in(folder, *names):
    return {name: Path(folder, name).read_bytes() for name in names or ("manifest.json", "run_results.json")}


class DbtCloud:
    """`with DbtCloud() as cloud: cloud.add_run(("dbt build", artifacts_in(target)))`.

    Project 7 has the environments 70 (development), 71 (Production) and 72 (Staging), on one PostgreSQL connection.
    """

    address = "dbt-cloud://42"
    token = "dbtc_Token-4711"
    namespace = "postgres://warehouse.example.com:5432"

    def __init__(self):
        self.projects = [{"id": 7, "name": "Analytics", "connection_id": 5}]
        self.environments = [
            {"id": 70, "project_id": 7, "name": "Development", "type": "development", "deployment_type": None},
            {"id": 71, "project_id": 7, "name": "Production", "type": "deployment", "deployment_type": "production"},
            {"id": 72, "project_id": 7, "name": "Staging", "type": "deployment", "deployment_type": "staging"},
        ]
        config = {"hostname": "warehouse.example.com", "port": 5432, "dbname": "shop"}
        # Single objects, by their path under v3.
        self.objects = {"connections/5/": {"id": 5, "adapter_version": "postgres_v0", "config": config}}
        self.runs = []
        # By run id, step index and name.
        self.artifacts = {}
        # Discovery's nodes, by `models`, `tests` and so on.
        self.applied = {}
        self.page_size = 100
        self.requests = []
        # May answer a request in our place.
        self.intercept = lambda request: None
        self._stack = ExitStack()

    def __enter__(self):
        self.url = self._stack.enter_context(serving(self._answer))
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def options(self):
        urls = {"api_url": self.url, "discovery_url": f"{self.url}/graphql"}
        return {"token": self.token, **urls, "project_id": "7", "environment_ids": "71"}

    @property
    def variables(self):
        names = ("token", "api_url", "discovery_url")
        return {f"OPENLINEAGE_DBT_CLOUD_{name.upper()}": self.options[name] for name in names}

    def add_run(self, *steps, environment=71, job=(1, "Nightly"), job_type="scheduled", status=SUCCESS, **more):
        """A step is a command, its artifacts, and perhaps more fields. The first has the index 4, as in dbt Cloud."""
        run_id = 1001 + len(self.runs)
        at = datetime.now(timezone.utc) + timedelta(milliseconds=len(self.runs))
        listed = [{"name": name, "status": SUCCESS} for name in _SET_UP]
        for command, artifacts, *fields in steps:
            listed.append({"name": f"Invoke dbt with `{command}`", "status": SUCCESS, **dict(*fields)})
            self.artifacts |= {(run_id, len(listed), name): content for name, content in artifacts.items()}
        run = {
            "id": run_id,
            "project_id": 7,
            "environment_id": environment,
            "job_definition_id": job[0],
            "status": status,
            "artifacts_saved": True,
            "git_sha": "c0ffee" * 6 + "c0ff",
            "started_at": str(at),
            "finished_at": str(at) if status >= SUCCESS else None,
            "job": {"id": job[0], "name": job[1], "job_type": job_type, "execute_steps": ["dbt build"]},
            "trigger": {"schema_override": None},
            "run_steps": [step | {"index": index} for index, step in enumerate(listed, 1)],
        }
        self.runs.append(run | more)
        return self.runs[-1]

    def _answer(self, request):
        self.requests.append(request)
        if answer := self.intercept(request):
            return answer
        if request.headers["Authorization"] not in (f"Token {self.token}", f"Bearer {self.token}"):
            return self._refusal(401, "Invalid token.")
        if request.path == "/graphql":
            return 200, self._discover(**json.loads(request.body))
        if not (found := re.fullmatch(r"/api/(v[23])/accounts/42/(.*)", request.path)):
            return self._refusal(403, "No access to this account.")
        return (self._v2 if found[1] == "v2" else self._v3)(found[2], request.query) or self._refusal(404, "Not found.")

    def _v3(self, path, query):
        if path == "projects/":
            return self._page(self.projects, query)
        if found := re.fullmatch(r"projects/(\d+)/environments/", path):
            return self._page([each for each in self.environments if each["project_id"] == int(found[1])], query)
        return path in self.objects and (200, {"data": self.objects[path]})

    def _v2(self, path, query):
        def shown(run, offered):
            asked = set(json.loads(query.get("include_related", "[]"))) & offered
            return run | dict.fromkeys({"job", "trigger", "run_steps"} - asked)

        if path == "runs/":
            runs = [run for run in self.runs if str(run["environment_id"]) == query["environment_id"]]
            order = query.get("order_by", "id")
            runs.sort(key=lambda run: (run[order.lstrip("-")] or "never", run["id"]), reverse=order[0] == "-")
            return self._page([shown(run, {"job", "trigger"}) for run in runs], query)
        found = re.fullmatch(r"runs/(\d+)/(?:artifacts/(.+))?", path)
        if not (run := found and next((run for run in self.runs if run["id"] == int(found[1])), None)):
            return None
        if not found[2]:
            return 200, {"data": shown(run, {"job", "trigger", "run_steps"})}
        content = self.artifacts.get((run["id"], int(query.get("step", len(run["run_steps"]))), found[2]))
        return content is not None and run["artifacts_saved"] and (200, content)

    def _page(self, rows, query):
        limit, offset = int(query.get("limit", 100)), int(query.get("offset", 0))
        if limit > 100:
            return self._refusal(400, "The limit is 100.")
        data = rows[offset : offset + min(limit, self.page_size)]
        return 200, {"data": data, "extra": {"pagination": {"count": len(data), "total_count": len(rows)}}}

    def _discover(self, query, variables):
        if variables["first"] > 500:
            return {"data": None, "errors": [{"message": "first must be at most 500"}]}
        kind = re.search(r"applied \{ (\w+)\(", query)[1]
        rows, start = self.applied.get(kind, []), int(variables["after"] or 0)
        end = start + min(variables["first"], self.page_size)
        page = {"edges": [{"node": row} for row in rows[start:end]]}
        page["pageInfo"] = {"hasNextPage": end < len(rows), "endCursor": str(end)}
        return {"data": {"environment": {"applied": {kind: page}}}}

    @staticmethod
    def _refusal(code, message):
        return code, {"data": None, "status": {"code": code, "is_success": False, "user_message": message}}
