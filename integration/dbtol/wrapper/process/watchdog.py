"""A small process that outlives a killed dbt-ol. It kills dbt, completes logs/dbt.log and removes our temporary folder.

This file is run as a script, without site-packages, and imports next to nothing until there is work to do.
It reads notes from stdin, one `name value` a line, and keeps the last of each name:

dbt       the pid of the running dbt, or 0
parse     the same for our own `dbt parse`
mirror    the Mirror and the Tail of dbt Core v1's log, pickled, in hex
mirrored  how many bytes of dbt's JSON log are in logs/dbt.log already
"""

import os
import select
import signal
import sys

_POLL_SECONDS = 0.1


def kill_tree(pid: int) -> None:
    from contextlib import suppress

    import psutil

    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                process.kill()


def _watch(parent: str, temporary: str, *search_path: str) -> None:
    # A scheduler may signal every process of a task, and kill dbt-ol afterwards.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    notes = _notes_until_death_of(int(parent))
    sys.path[:] = search_path
    try:
        for name in (b"dbt", b"parse"):
            if pid := int(notes.get(name, 0)):
                _kill_dbt(pid)
        if b"mirror" in notes:
            import pickle

            log_writer, tail = pickle.loads(bytes.fromhex(notes[b"mirror"].decode()))
            tail.position = int(notes.get(b"mirrored", 0))
            log_writer.complete(tail)
    finally:
        import shutil

        shutil.rmtree(temporary, ignore_errors=True)


def _notes_until_death_of(parent: int) -> dict[bytes, bytes]:
    notes: dict[bytes, bytes] = {}
    unfinished = b""
    while True:
        if select.select([0], [], [], _POLL_SECONDS)[0]:
            if not (chunk := os.read(0, 2**16)):
                return notes
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            for line in lines:
                name, value = line.split(b" ")
                notes[name] = value
        # The pipe stays open if the parent has forked, as a program that calls us as a library may.
        elif os.getppid() != parent:
            return notes


def _kill_dbt(pid: int) -> None:
    try:
        # It must do no more work while we look for its children.
        os.kill(pid, signal.SIGSTOP)
        try:
            kill_tree(pid)
        except ImportError:
            os.kill(pid, signal.SIGKILL)
    except ProcessLookupError:
        return  # It was killed with us.


if __name__ == "__main__":
    _watch(*sys.argv[1:])
