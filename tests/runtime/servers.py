"""Real servers, started through the launcher, each in a home of its own."""

import json
import os
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import psutil

from runtime.leftovers import alive
from shipworthy.launcher import command

# Where the programs come from is the developer's choice; every other setting is the test's.
INHERITED = {f"SHIPWORTHY_{name}" for name in ("CACHE_DIR", "CONDA_CHANNEL", "POSTGRES_BIN_DIR", "TEMPORAL_BINARY")}


def environment(home, **settings):
    kept = {k: v for k, v in os.environ.items() if k in INHERITED or not k.startswith("SHIPWORTHY_")}
    return kept | {f"SHIPWORTHY_{name.upper()}": str(value) for name, value in {"home": home, **settings}.items()}


def launch(home, *args, **settings):
    return subprocess.run(command(*args), env=environment(home, **settings), capture_output=True, text=True)


def refusal(done):
    """The one line that a refused command printed."""
    assert done.returncode != 0
    [line] = done.stderr.splitlines()
    return line


def all_gone(processes):
    return not any(map(alive, processes))


class Server:
    def __init__(self, home, process):
        self.home = home
        self.process = process

    @property
    def info(self):
        return json.loads((self.home / "server.json").read_text())

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def call(self, method, path, body=None):
        token = (self.home / "token").read_text().strip()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        with closing(HTTPConnection(self.info["url"].removeprefix("http://"), timeout=60)) as connection:
            connection.request(method, path, body and json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def is_healthy(self):
        return self.call("GET", "/healthz")[0] == 200


@contextmanager
def running(argv, env, cwd=None):
    with subprocess.Popen(argv, env=env, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


@contextmanager
def serving(home, *args, cwd=None, **settings):
    with running(command("serve", "--port", 0, *args), environment(home, **settings), cwd) as process:
        assert process.stdout.readline().startswith("Shipworthy is ready at http://127.0.0.1:")
        yield Server(home, process)
