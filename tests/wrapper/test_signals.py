"""Real signals, to real dbt, while a node runs."""

import json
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

from tests.support.backend import Backend
from tests.support.events import assert_whole_and_in_order, end_of, lineage_of, names, run_of
from tests.support.programs import wait_until
from tests.support.slow_project import wait_for_slow_model, with_slow_model
from tests.support.workspace import DBT_OL, Workspace

pytestmark = pytest.mark.slow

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
HANGING_TRANSFORMER = """
import time
from openlineage.client.transport.transform import EventTransformer

class Hangs(EventTransformer):
    def transform(self, event):
        open("hanging", "w").close()
        time.sleep(300)
"""


@pytest.fixture(params=[pytest.param("v1", marks=pytest.mark.promise), "v2"])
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


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def assert_closed(space):
    events = space.events()
    assert_whole_and_in_order(events)
    assert [end_of(events, name)["eventType"] for name in ("first", "slow")] == ["COMPLETE", "ABORT"]
    outputs = end_of(events, "slow")["outputs"]
    assert (names(outputs), events[-1]["eventType"]) == (["tiny.main.slow"], "ABORT")
    assert "outputStatistics" not in json.dumps(outputs)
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
        wait_until(lambda: not living(tree), 30)
    assert not list(stubborn.temp.iterdir())


@pytest.mark.parametrize(("dbt", "kill"), [("v1", os.kill), ("v2", os.kill), ("v1", os.killpg)])
def test_sigkill_ends_dbt_too_and_its_log_keeps_every_line_once(tmp_path, dbt, kill):
    space = with_slow_model(Workspace(tmp_path, dbt), seconds=600)
    process = space.start("run")
    try:
        wait_until(space.events)
        process.send_signal(signal.SIGSTOP)  # The rest of dbt's log is then unread when we die.
        wait_until(lambda: list(space.target.rglob("slow.sql")))
        tree = psutil.Process(process.pid).children(recursive=True)
        kill(process.pid, signal.SIGKILL)
        process.communicate(timeout=60)  # An orphan would hold the pipes open.
        wait_until(lambda: not living(tree), 60)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert not list(space.temp.iterdir())
    if dbt == "v1":
        log = (space.project / "logs/dbt.log").read_text()
        lines = ("Running with dbt=", "OK created sql table model main.first", "Began running node model.tiny.slow")
        assert [log.count(line) for line in lines] == [1, 1, 1]


def test_a_program_that_calls_us_from_a_thread_and_forks_takes_dbt_with_it(stubborn):
    program = """if True:
        import os, shutil, threading, time
        from dbtol.dbt.command_line import CommandLine
        from dbtol.settings import Settings
        from dbtol.wrapper.wrapped_run import run_wrapped
        arguments = (shutil.which("dbt"), CommandLine(["run"]), Settings(), print)
        threading.Thread(target=run_wrapped, args=arguments, kwargs={"sends_events": True}).start()
        while not os.path.exists("interrupts"):
            time.sleep(0.05)
        if worker := os.fork():
            print(worker, flush=True)
        time.sleep(300)
    """
    options = {"cwd": stubborn.project, "env": stubborn.environment(), "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **options) as host:
        worker = psutil.Process(int(host.stdout.readline()))
        tree = psutil.Process(host.pid).children(recursive=True)
        host.kill()
        try:
            wait_until(lambda: living(tree) == [worker], 60)
        finally:
            for process in living(tree):
                process.kill()


@pytest.mark.parametrize(
    ("number", "dbt_has_ended"), [(signal.SIGTERM, True), (signal.SIGHUP, True), (signal.SIGTERM, False)]
)
def test_told_to_end_we_stop_waiting_for_the_backend_and_keep_the_events(tmp_path, number, dbt_has_ended):
    space = with_slow_model(Workspace(tmp_path, "v2"), seconds=0 if dbt_has_ended else 120)
    patient = dict.fromkeys(("OPENLINEAGE_DBT_STALL_TIMEOUT", "OPENLINEAGE_DBT_DRAIN_TIMEOUT"), "600")
    recovered = threading.Event()
    with Backend() as backend:
        backend.answer = lambda event, size: 201 if recovered.wait(600) else 503
        transport = json.dumps(backend.transport(timeout=600))
        process = space.start("run", OPENLINEAGE__TRANSPORT=transport, **patient)
        try:
            if dbt_has_ended:
                wait_until(lambda: list(space.home.glob("archive/2*")))
            else:
                wait_until(lambda: "model.tiny.slow" in space.all_we_wrote())
            process.send_signal(number)
            process.communicate(timeout=30)
        finally:
            process.kill()
            recovered.set()
        assert process.returncode in ((0,) if dbt_has_ended else (-number, 128 + number))
        assert space.run("flush", OPENLINEAGE__TRANSPORT=transport).code == 0
    events = backend.distinct_events()
    assert_whole_and_in_order(events)
    assert (len(events), events[-1]["eventType"]) == ((8, "COMPLETE") if dbt_has_ended else (6, "ABORT"))


def test_told_to_end_we_go_even_if_our_own_work_hangs(tmp_path):
    space = Workspace(tmp_path, "v2").with_project({"models/a.sql": "select 1 as id", "hangs.py": HANGING_TRANSFORMER})
    inner = json.loads(space.environment()["OPENLINEAGE__TRANSPORT"])
    transport = {"type": "transform", "transformer_class": "hangs.Hangs", "transport": inner}
    process = space.start("run", OPENLINEAGE__TRANSPORT=json.dumps(transport), PYTHONPATH=space.project)
    try:
        wait_until((space.project / "hanging").exists)
        wait_until(lambda: not any("run" in each.cmdline() for each in living(psutil.Process(process.pid).children())))
        process.terminate()
        _, said = process.communicate(timeout=30)
    finally:
        process.kill()
    assert (process.returncode, "send-events" in said) == (0, True)
    wait_until(lambda: not list(space.temp.iterdir()), 60)
