"""A server that a command started: when it stops by itself, and how it gives way to `serve` and `restore`.

The commands' side of this, and what each lock is for, is in `shipworthy/runner/server.py`.
"""

import fcntl
import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from runtime import home, leftovers

LOOK_SECONDS = 0.5


@contextmanager
def _lock(name: str, mode: int) -> Iterator[None]:
    with (home.folder("locks") / name).open("w") as file:
        fcntl.flock(file, mode)
        yield


def _has_users() -> bool:
    with suppress(BlockingIOError), _lock("users", fcntl.LOCK_EX | fcntl.LOCK_NB):
        return False
    return True


class Lingering:
    """Tells the supervisor when nothing has used the server for `seconds`."""

    def __init__(self, seconds: int) -> None:
        self._seconds = seconds
        self._home = home.path("lock").stat()
        self._used_at = self._looked_at = time.monotonic()
        self._touched = 0.0
        # For server.json.
        self.described = {"linger": seconds, "stamp": json.loads(os.environ.get("_SHIPWORTHY_STAMP", "{}"))}

    def is_over(self, server: dict[str, Any]) -> bool:
        """Call often. Once it is true, server.json says that the server is not ready, so no command joins it."""
        if time.monotonic() - self._looked_at < LOOK_SECONDS:
            return False
        self._looked_at = time.monotonic()
        self._leave_a_deleted_home()
        with suppress(OSError), _lock("starting", fcntl.LOCK_EX | fcntl.LOCK_NB):
            if _has_users() or (self._seconds and self._was_touched()):
                self._used_at = self._looked_at
            # The API reports once a second, so silence means nothing before that.
            elif self._looked_at - self._used_at >= (self._seconds and max(self._seconds, 2)):
                mark_stopping(server)
                return True
            return False
        self._used_at = self._looked_at
        return False

    def _was_touched(self) -> bool:
        before = self._touched
        with suppress(FileNotFoundError):
            self._touched = home.path(home.USED_FILE).stat().st_mtime
        return self._touched != before

    def _leave_a_deleted_home(self) -> None:
        """A new home may be at the same path already, so this tidies nothing. The guard stops the children."""
        with suppress(OSError):
            if os.path.samestat(self._home, home.path("lock").stat()):
                return
        os._exit(1)


def mark_stopping(server: dict[str, Any]) -> None:
    server |= {"ready": False, "stopping": True}
    home.publish(home.SERVER_FILE, home.read_json(home.SERVER_FILE) | server)


@contextmanager
def home_taken_over() -> Iterator[None]:
    """`home.locked`, for which an on-demand server stops once no command uses it. The next server resumes its work."""
    told = False
    with ExitStack() as held:
        while "linger" in (server := home.running_server()) and home.is_locked():
            with _lock("starting", fcntl.LOCK_EX):
                if not _has_users():
                    _stop(home.running_server())
                    held.enter_context(home.locked())
                    break
            if not told:
                print(f"Waiting for the commands that use the server at {server['url']}.", file=sys.stderr, flush=True)
            told = True
            time.sleep(0.2)
        else:
            held.enter_context(home.locked())
        yield


def _stop(server: dict[str, Any]) -> None:
    if "linger" in server and (process := leftovers.find(server["pid"], server["started"])):
        process.send_signal(signal.SIGTERM)
        while leftovers.alive(process):
            time.sleep(0.01)


@contextmanager
def server_kept() -> Iterator[None]:
    """An on-demand server neither starts nor stops by itself during the block."""
    with ExitStack() as held:
        if home.path("locks").exists():
            with _lock("starting", fcntl.LOCK_EX):
                while (server := home.running_server()) and "linger" in server and not server["ready"]:
                    time.sleep(0.02)
                held.enter_context(_lock("users", fcntl.LOCK_SH))
        yield
