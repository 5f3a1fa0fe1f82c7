"""A real `shipworthy serve`, with its own Postgres and Temporal, in a temporary home."""

import asyncio
import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest

from runtime import temporal
from runtime.leftovers import alive
from runtime.settings import Settings
from shipworthy import launcher
from tests.support.api import Api

# Where the programs come from is the developer's choice; every other setting is the test's.
INHERITED = {f"SHIPWORTHY_{name}" for name in ("CACHE_DIR", "CONDA_CHANNEL", "POSTGRES_BIN_DIR", "TEMPORAL_BINARY")}


def eventually(check, seconds=180):
    """The first truthy value of `check()`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.05)
    return value


def environment(home, **settings):
    kept = {k: v for k, v in os.environ.items() if k in INHERITED or not k.startswith("SHIPWORTHY_")}
    return kept | {f"SHIPWORTHY_{name.upper()}": str(value) for name, value in {"home": home, **settings}.items()}


def launch(home, *args, **settings):
    """Runs a server command, such as `backup`, to its end."""
    command = launcher.command(*args)
    return subprocess.run(command, env=environment(home, **settings), capture_output=True, text=True)


def error_line(done):
    """The one line that a refused command printed."""
    assert done.returncode != 0
    [line] = done.stderr.splitlines()
    return line


def all_gone(processes):
    return not any(map(alive, processes))


@contextmanager
def running(argv, env=None):
    with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


class Server:
    """`with Server(home, model_workers=0) as server`. It ends with the process `exit_with`, by default this one."""

    def __init__(self, home, *, cwd=None, exit_with=None, **settings):
        self.home, self.env = Path(home), environment(home, **settings)
        self._cwd, self._exit_with = cwd, exit_with or os.getpid()
        self.process = None

    def start(self, port=0):
        command = launcher.command("serve", "--port", port, "--exit-with", self._exit_with)
        self._stdout = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(command, env=self.env, cwd=self._cwd, stdout=self._stdout)
        eventually(self._ready, 300)
        self.url = self.info()["url"]
        self.token = (self.home / "token").read_text().strip()
        self.admin = Api(self.url, self.token)
        return self

    def _ready(self):
        assert self.process.poll() is None, self.logs()
        info = self.info()
        return info.get("pid") == self.process.pid and info["ready"]

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def info(self):
        path = self.home / "server.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def output(self):
        """The lines that it has printed."""
        return os.pread(self._stdout.fileno(), 2**16, 0).decode().splitlines()

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def is_healthy(self):
        with suppress(httpx.TransportError):
            return self.admin.http.get(f"{self.url}/healthz").is_success
        return False

    def logs(self):
        return "\n".join(path.read_text() for path in sorted(self.home.glob("logs/*")))

    def kill(self, child, signum=signal.SIGKILL):
        """Signal one of the supervisor's children; the supervisor starts it again."""
        pid = eventually(lambda: self.info()["children"].get(child))
        os.kill(pid, signum)
        return pid

    def new_environment(self):
        """An admin of an environment that nothing else uses."""
        return Api(self.url, self.admin.post("/environments", name=f"test-{os.urandom(6).hex()}")["token"])

    def sql(self, query, *values, url=None):
        with psycopg.connect(url or self.info()["database_url"], autocommit=True) as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else None

    def disconnect_all(self, database):
        """Only our own role's connections: it may not end an autovacuum worker, which comes at any time."""
        query = "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = %s AND usename = user"
        self.sql(query, database)

    def drop_database(self, name):
        """`WITH (FORCE)` would be refused while autovacuum is at work in it."""
        self.disconnect_all(name)
        self.sql(f"DROP DATABASE {name}")

    def tables_holding(self, text):
        """The tables in which any row holds this text."""
        tables = [name for (name,) in self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
        found = " UNION ALL ".join(
            f"(SELECT '{t}' FROM \"{t}\" t WHERE strpos(t::text, %s) > 0 LIMIT 1)" for t in tables
        )
        return [name for (name,) in self.sql(found, *[text] * len(tables))]

    def temporal(self, use):
        """What the coroutine function `use` returns, given a Temporal client. It signs nothing."""
        address = {"temporal_address": self.info()["temporal_address"]}

        async def connected():
            return await use(await temporal.connect(Settings.model_construct(**address)))

        return asyncio.run(connected())

    def require_private_temporal(self):
        """For a test that does by hand what a server refuses from strangers."""
        if self.info()["temporal_signed"]:
            pytest.skip("needs a system that allows network namespaces")

    def temporal_settings(self):
        """For another server that is to use this one's Temporal."""
        return {name: self.info()[name] for name in ("temporal_address", "temporal_signed")}

    def history(self, workflow_id):
        return self.temporal(lambda client: client.get_workflow_handle(workflow_id).fetch_history())

    def children_of(self, workflow_id):
        started = (
            event.child_workflow_execution_started_event_attributes for event in self.history(workflow_id).events
        )
        return [each.workflow_execution.workflow_id for each in started if each.workflow_execution.workflow_id]
