"""System programs that some tests need."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


def need(program, *folders):
    """The program's path. Without it the test is skipped, except in CI."""
    found = shutil.which(program, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return found


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


class Postgres:
    user = password = "postgres"

    def __init__(self, port):
        self.port = port

    def url(self, database):
        return f"postgresql://{self.user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def create_database(self, name=None):
        """Returns its URL."""
        import psycopg

        name = name or f"test_{os.urandom(6).hex()}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f'drop database if exists "{name}"')
            connection.execute(f'create database "{name}"')
        return self.url(name)


@contextmanager
def running_postgres():
    programs = Path(need("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))).parent
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    server = Postgres(free_port())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(server.password)
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            command = [programs / program, "-D", "data", *words]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", server.user, "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N")
        run("pg_ctl", "-w", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {server.port} -k {folder}", "start")
        try:
            yield server
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
