"""The official client, on `catalog mcp`."""

from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal

from tests.support.workspace import DBT_OL


class Assistant:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client
        self.tools = {each.name: each for each in portal.call(client.list_tools).tools}
        self.called = set()

    def ask(self, tool, fails=False, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        (content,) = result.content
        assert result.is_error == fails, content.text
        self.called.add(tool)
        return content.text


@contextmanager
def assistant(environment, folder):
    mcp = pytest.importorskip("mcp", reason="it needs Python 3.11")
    server = mcp.StdioServerParameters(command=str(DBT_OL), args=["catalog", "mcp"], env=dict(environment), cwd=folder)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(mcp.Client(server)) as client:
        yield Assistant(portal, client)
