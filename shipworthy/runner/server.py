"""A server for the length of one command: the configured one, the home's, or one started for the purpose."""

import fcntl
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from shipworthy import launcher
from shipworthy.client import Client
from shipworthy.errors import ShipworthyError
from shipworthy.home import home, home_folder, local_url

# Commands that share a home hold this lock shared. The one that started the server takes it alone before stopping it.
_USERS = "users"
_STARTING = "starting"


@contextmanager
def connected() -> Iterator[Client]:
    if os.environ.get("SHIPWORTHY_URL"):
        yield Client()
        return
    started = None
    with _lock(_USERS, fcntl.LOCK_SH) as users:
        try:
            with _lock(_STARTING, fcntl.LOCK_EX):
                if not _home_is_held():
                    started = _start()
                wait_until_ready(started)
            yield Client()
        finally:
            if started:
                _stop(started, users)


@contextmanager
def _lock(name: str, mode: int) -> Iterator[IO[str]]:
    with (home_folder("locks") / name).open("w") as file:
        fcntl.flock(file, mode)
        yield file


def _home_is_held() -> bool:
    """Whether a server holds the home's lock. After a crash, the id in server.json may be another program's."""
    try:
        with (home() / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _start() -> subprocess.Popen[bytes]:
    command = launcher.command("serve", "--port", 0, "--exit-with", os.getpid())
    print("Starting a server for this command; `shipworthy serve` keeps one running.", file=sys.stderr)
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True)


def wait_until_ready(started: subprocess.Popen[bytes] | None) -> None:
    while True:
        with suppress(OSError, ValueError):
            server = json.loads((home() / "server.json").read_bytes())
            if server["ready"] and local_url() and (started is None or server["pid"] == started.pid):
                return
        if started.poll() is not None if started else not _home_is_held():
            raise ShipworthyError(f"The server stopped before it was ready; see the logs in {home() / 'logs'}.")
        time.sleep(0.05)


def _stop(server: subprocess.Popen[bytes], users: IO[str]) -> None:
    try:
        fcntl.flock(users, fcntl.LOCK_UN)
        fcntl.flock(users, fcntl.LOCK_EX)
    finally:
        server.terminate()
        try:
            server.wait()
        except KeyboardInterrupt:  # It may be waiting for production calls; a second signal ends that.
            server.terminate()
            raise
