"""The copy that `pip install --no-deps` leaves in an orchestrator's environment."""

import sys

import pytest

from tests.support.workspace import ROOT


@pytest.mark.parametrize("command", ["catalog runs", "doctor", "flush", "govern check", "send-events"])
def test_its_command_names_the_cause_and_the_remedy_in_one_line(workspace, command):
    # Under -S, Python sees no installed package.
    done = workspace.run("-S", "-m", "dbtol", *command.split(), program=sys.executable, PYTHONPATH=ROOT / "integration")
    [line] = done.stderr.splitlines()
    assert (done.code, done.stdout) == (2, "")
    assert "lacks the module click" in line and "--no-deps" in line and "by its full path" in line
