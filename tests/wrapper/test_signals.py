"""Real signals, to real dbt, while a node runs."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support.events import assert_whole_and_in_order, end_of, lineage_of, names, run_of
from tests.support.programs import wait_until
from tests.support.slow_project import wait_for_slow_model, with_slow_model
from tests.support.workspace import DBT_OL, Workspace

CTRL_C = b"\x03"
# A test run that a shell put in the background has inherited an ignored SIGINT.
TAKE_TERMINAL = """
import fcntl, os, signal, sys, termios
signal.signal(signal.SIGINT, signal.SIG_DFL)
fcntl.ioctl(0, termios.TIOCSCTTY)
os.execv(sys.argv[1], sys.argv[1:])
"""
# Counts its interrupts and never ends by itself, which no real dbt can be made to do.
STUBBORN_DBT = f"""#!{sys.executable}
import signal, subprocess, sys, time
if "--version" in sys.argv:
    sys.exit(print("installed: 1.11.0"))
signal.signal(signal.SIGINT, lambda *_: open("interrupts", "a").write("x"))
subprocess.Popen(["sleep", "300"], start_new_session=True)
open("interrupts", "w").close()
time.sleep(300)
"""


@pytest.fixture(params=["v1", "v2"])
def space(request, tmp_path):
    return with_slow_model(Workspace(tmp_path, request.param))


@pytest.fixture
def stubborn(workspace):
    workspace.with_project({"bin/dbt": STUBBORN_DBT})
    (workspace.project / "bin/dbt").chmod(0o755)
    workspace.variables["PATH"] = f"{workspace.project}/bin:/usr/bin:/bin"
    return workspace


@contextmanager
def on_a_terminal(space, *words):
    """Yields the process, the keyboard and what the screen has shown."""
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    command = [sys.executable, "-c", TAKE_TERMINAL, DBT_OL, *words]
    process = subprocess.Popen(command, cwd=space.project, env=space.environment(), start_new_session=True, **streams)
    os.close(terminal)
    screen = bytearray()

    def watch():
        with suppress(OSError):
            while shown := os.read(keyboard, 4096):
                screen.extend(shown)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield process, keyboard, screen
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        os.close(keyboard)


def assert_closed(space):
    events = space.events()
    assert_whole_and_in_order(events)
    assert [end_of(events, name)["eventType"] for name in ("first", "slow")] == ["COMPLETE", "ABORT"]
    assert (end_of(events, "slow")["outputs"], events[-1]["eventType"]) == ([], "ABORT")
    assert not list(space.temp.iterdir())
    return events


def test_a_start_arrives_while_its_node_runs_and_ctrl_c_closes_every_run(space):
    with on_a_terminal(space, "run") as (process, keyboard, screen):
        wait_for_slow_model(space.events)
        (start,) = run_of(space.events(), "slow")
        assert (start["eventType"], names(start["inputs"]), process.poll()) == ("START", ["tiny.main.first"], None)
        os.write(keyboard, CTRL_C)
        assert process.wait(90) == (2 if space.dbt == "v1" else 1)
        wait_until(lambda: b"dbt-ol: sent" in screen)
        assert b"\x1b[32m" in screen or b"\x1b[1m" in screen  # dbt saw the terminal, and used colour.
    assert_closed(space)


def test_sigterm_is_forwarded_and_we_close_the_runs(space):
    process = space.start("run")
    wait_for_slow_model(space.events)
    process.terminate()
    process.communicate(timeout=60)
    assert process.returncode == -signal.SIGTERM
    live = assert_closed(space)
    if space.dbt == "v1":  # v2 has written no manifest by then.
        assert lineage_of(space.run("send-events").events) == lineage_of(live)


def test_a_schedulers_timeout_still_closes_every_run(space):
    process = space.start("run")
    wait_for_slow_model(space.events)
    shutil.rmtree(space.project)
    process.stdout.close()
    process.stderr.close()
    os.killpg(process.pid, signal.SIGTERM)
    assert process.wait(60) == -signal.SIGTERM
    assert_closed(space)
    assert not space.project.exists()


@pytest.mark.parametrize("way", ["terminal", "group", "wrapper alone"])
def test_the_first_interrupt_reaches_dbt_once_and_the_second_ends_everything(stubborn, way):
    count = stubborn.project / "interrupts"
    with on_a_terminal(stubborn, "run") as (process, keyboard, _):
        interrupt = {
            "terminal": lambda: os.write(keyboard, CTRL_C),
            "group": lambda: os.killpg(process.pid, signal.SIGINT),
            "wrapper alone": lambda: process.send_signal(signal.SIGINT),
        }[way]
        wait_until(count.exists)
        tree = psutil.Process(process.pid).children(recursive=True)
        interrupt()
        wait_until(count.read_text)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        assert count.read_text() == "x"
        interrupt()
        assert process.wait(10) == 130
        wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in tree), 10)
    assert not list(stubborn.temp.iterdir())
