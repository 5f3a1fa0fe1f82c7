"""A command's server: the configured one, the home's, or an on-demand one that the command starts.

An on-demand server lingers after its command, so each later command checks that it would have started the same, and
replaces it if not. `runtime/on_demand.py` is the server's side of this.
"""

import fcntl
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from shipworthy import launcher
from shipworthy.client import Client
from shipworthy.client.transport import Transport
from shipworthy.errors import ApiError, ShipworthyError
from shipworthy.home import home, home_folder, local_server, local_token
from shipworthy.runner.stamp import server_environment, stamp

LINGER_SECONDS = 900
_UNHELD_SECONDS = 30
# Each command holds this lock shared, and an on-demand server is stopped only by whoever gets it alone.
_USERS = "users"
# Held to start, join, leave or stop the server, and never while waiting for another command.
_STARTING = "starting"
_CI = ("CI", "GITHUB_ACTIONS", "GITLAB_CI", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION", "CODEBUILD_BUILD_ID")
# The parts of a stamp, as a message names them.
_DIFFERENCES = {
    "code": "other code of Shipworthy's",
    "python": "another Python or other libraries",
    "settings": "other SHIPWORTHY_ settings",
    "addresses": "other provider or proxy settings",
    "keys": "other provider keys",
}
# These bear only on the calls that the server makes. Until a command causes one, they may differ.
_OF_CALLS = {"addresses", "keys"}
_CAUSE_NO_CALL = ("/cancel", "/drain", "/sign-in-links", "/tokens")


def linger_seconds() -> int:
    """How long a server that this command starts stays up once it is idle."""
    if given := os.environ.get("SHIPWORTHY_LINGER_SECONDS"):
        if not (given.isdecimal() and len(given) < 10):
            raise ShipworthyError("Bad setting SHIPWORTHY_LINGER_SECONDS: give a whole number of seconds, or 0.")
        return int(given)
    return 0 if any(os.environ.get(name, "").lower() not in ("", "0", "false") for name in _CI) else LINGER_SECONDS


def outlasts_command() -> bool:
    return bool(os.environ.get("SHIPWORTHY_URL")) or local_server().get("linger") != 0


@contextmanager
def connected(*, start: bool = True, hold: bool = True, with_models: bool = False) -> Iterator[Client]:
    """Without `start`, a server must be running. Without `hold`, a lingering one may be replaced meanwhile.

    One that is started `with_models` loads its model workers at once, and not when they have work.
    """
    if os.environ.get("SHIPWORTHY_URL") or not (start or local_server()):
        yield Client()
        return
    with _lock(_USERS, fcntl.LOCK_UN) as users:
        try:
            use = Use(users if hold or not linger_seconds() else None, with_models=with_models)
            client = Client(use.url)
            use.guard(client.http)
            yield client
        finally:
            _leave(users)


class Use:
    """One client's use of the home's server. It ends when `users` is closed.

    A user's own program is not `patient`: it may be the very agent that another command waits for.
    """

    def __init__(self, users: IO[str] | None = None, *, patient: bool = True, with_models: bool = False) -> None:
        self._users, self._patient, self._with_models = users, patient, with_models
        self._join({"code", "settings", "python"} if patient else {"code", "settings"})

    def guard(self, http: Transport) -> None:
        """Sees to it that nothing which `http` starts is done with another shell's keys."""

        def before_post(route: str) -> None:
            if route.endswith(_CAUSE_NO_CALL):
                return
            differing = _differing(local_server(), with_code=False)
            if "addresses" in differing or ("keys" in differing and activity().get("uses_own_keys", True)):
                self._join(_OF_CALLS)
                http.url = self.url

        http.before_post = before_post

    def _join(self, matters: set[str]) -> None:
        """Waits until the home has a server that is like ours in what `matters`."""
        told = False
        while True:
            with _lock(_STARTING, fcntl.LOCK_EX):
                self._hold(fcntl.LOCK_UN)
                server = _ready_server()
                differing = _differing(server)
                fits = server and not differing & matters
                if fits or not server or _make_way(server, differing):
                    self._hold(fcntl.LOCK_SH)
                    self.url = str((server if fits else _start(self._linger(), self._with_models))["url"])
                    return
            busy = f"The server on {home()} is busy, and was started with {_cause(differing & matters)}."
            if not self._patient:
                raise ApiError(f"{busy} Try again once it is free, or run `shipworthy stop`.", 409)
            if not told:
                print(f"{busy} Waiting until it is free; `shipworthy stop` ends it now.", file=sys.stderr, flush=True)
            told = True
            time.sleep(0.2)

    def _linger(self) -> int:
        """A server that neither lingers nor is held would stop at once."""
        return linger_seconds() or (0 if self._users else _UNHELD_SECONDS)

    def _hold(self, mode: int) -> None:
        if self._users:
            fcntl.flock(self._users, mode)


def _differing(server: dict[str, Any], *, with_code: bool = True) -> set[str]:
    # Whoever typed `serve` chose what it runs with, and the light install could not start another.
    if "stamp" not in server or not launcher.has_server():
        return set()
    return {part for part, digest in stamp(with_code=with_code).items() if server["stamp"].get(part) != digest}


def _cause(differing: set[str]) -> str:
    return next(words for part, words in _DIFFERENCES.items() if part in differing)


@contextmanager
def _lock(name: str, mode: int) -> Iterator[IO[str]]:
    with (home_folder("locks") / name).open("w") as file:
        fcntl.flock(file, mode)
        yield file


def _has_users() -> bool:
    with suppress(BlockingIOError), _lock(_USERS, fcntl.LOCK_EX | fcntl.LOCK_NB):
        return False
    return True


def _home_is_held() -> bool:
    """Whether a server holds the home's lock. After a crash, the id in server.json may be another program's."""
    try:
        with (home() / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def running() -> dict[str, Any]:
    """What the home's server says about itself, or nothing if there is none."""
    return local_server() if _home_is_held() else {}


def _ready_server() -> dict[str, Any]:
    """Waits out a start, a stop or a backup."""
    while _home_is_held():
        if (server := local_server()).get("ready"):
            return server
        time.sleep(0.02)
    return {}


def activity() -> dict[str, Any]:
    """The reply to `GET /server`, or nothing if the home's server does not give one."""
    with suppress(ApiError, KeyError):
        return dict(Transport(local_server()["url"], local_token() or "", 5).try_once("GET", "/server"))
    return {}


def _make_way(server: dict[str, Any], differing: set[str]) -> bool:
    """Stops the server unless it is needed. Its work would go on under new code, but must keep its own settings."""
    if _has_users() or (differing - {"code", "python"} and activity().get("work")):
        return False
    print(f"Stopping the server, which was started with {_cause(differing)}.", file=sys.stderr)
    stop(server)
    return True


def stop(server: dict[str, Any], how: signal.Signals = signal.SIGTERM) -> None:
    """Returns once all its processes are gone."""
    with suppress(ProcessLookupError):
        os.kill(server["pid"], how)
        try:
            while _home_is_held() and local_server().get("pid") in (server["pid"], None):
                time.sleep(0.005)
        except KeyboardInterrupt:  # It may be waiting for production calls; a second signal ends that.
            os.kill(server["pid"], signal.SIGTERM)
            raise


def _leave(users: IO[str]) -> None:
    """The last command to leave a server that does not linger halts it, so that nothing writes to the home any more."""
    if local_server().get("linger") != 0:
        return
    with _lock(_STARTING, fcntl.LOCK_EX):
        fcntl.flock(users, fcntl.LOCK_UN)
        if (server := running()).get("linger") == 0 and not _has_users():
            is_idle = server["ready"] and activity().get("work") == {}
            stop(server, signal.SIGUSR1 if is_idle else signal.SIGTERM)


def _start(seconds: int, with_models: bool) -> dict[str, Any]:
    command = launcher.command("serve", "--port", 0, "--linger", seconds, *["--with-models"] * with_models)
    stays = f"It stops when it has been idle for {duration(seconds)}, or at `shipworthy stop`."
    print(f"Starting a server. {stays}" if seconds else "Starting a server for this command.", file=sys.stderr)
    # Whoever reads this command's output waits until every process has closed it, so the server writes to a file.
    log = home_folder("logs") / "stderr.log"
    log.unlink(missing_ok=True)
    with log.open("ab") as output, log.open(errors="replace") as said:
        process = subprocess.Popen(
            command,
            env=server_environment() | {"_SHIPWORTHY_STAMP": json.dumps(stamp())},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=output if seconds else None,
            start_new_session=True,
        )
        threading.Thread(target=process.wait, daemon=True).start()
        return wait_until_ready(process, said)


def wait_until_ready(started: subprocess.Popen[bytes], said: IO[str] | None = None) -> dict[str, Any]:
    """Meanwhile, shows what it has `said`."""
    while True:
        server, has_ended = local_server(), started.poll() is not None
        print(said.read() if said else "", end="", file=sys.stderr, flush=True)
        if server.get("ready") and server["pid"] == started.pid:
            return server
        if has_ended:
            raise ShipworthyError(f"The server stopped before it was ready; see the logs in {home() / 'logs'}.")
        time.sleep(0.01)


def duration(seconds: int) -> str:
    return f"{round(seconds / 60)} minutes" if seconds >= 120 else f"{seconds} s"
