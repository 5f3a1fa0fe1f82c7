"""A real `shipworthy serve`, with its own Postgres and Temporal, in a temporary home."""

import asyncio
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import psycopg
from temporalio.client import Client

from shipworthy import launcher
from tests.support.api import Api


def eventually(check, seconds=60):
    """The first truthy value of `check()`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.05)
    return value


class Server:
    def __init__(self, home, **settings):
        self.home = Path(home)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SHIPWORTHY_")}
        own = {f"SHIPWORTHY_{name.upper()}": str(value) for name, value in {"home": home, **settings}.items()}
        self.env = inherited | own
        self.process = None

    def start(self, port=0):
        command = launcher.command("serve", "--port", port, "--exit-with", os.getpid())
        self.process = subprocess.Popen(command, env=self.env, stdout=subprocess.DEVNULL)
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

    def tables_holding(self, text):
        """The tables in which any row holds this text."""
        tables = [name for (name,) in self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
        found = " UNION ALL ".join(
            f"(SELECT '{t}' FROM \"{t}\" t WHERE strpos(t::text, %s) > 0 LIMIT 1)" for t in tables
        )
        return [name for (name,) in self.sql(found, *[text] * len(tables))]

    def temporal(self, use):
        """What the coroutine function `use` returns, given a Temporal client."""

        async def connected():
            return await use(await Client.connect(self.info()["temporal_address"]))

        return asyncio.run(connected())

    def history(self, workflow_id):
        return self.temporal(lambda client: client.get_workflow_handle(workflow_id).fetch_history())

    def children_of(self, workflow_id):
        started = (
            event.child_workflow_execution_started_event_attributes for event in self.history(workflow_id).events
        )
        return [each.workflow_execution.workflow_id for each in started if each.workflow_execution.workflow_id]
