"""`serve` and `worker`: start what is needed, keep it running, and stop it in order."""

import errno
import http.client
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Any

import psutil

from runtime import home, leftovers, logs, on_demand
from runtime.commands import CommandError, reported
from runtime.embedded import LOOPBACK, EmbeddedPostgres, choose_port
from runtime.embedded_temporal import EmbeddedTemporal
from runtime.processes import Child, Function, Group
from runtime.settings import PREFIX, TEMPORAL_UI_PATH, settings

log = logging.getLogger(__name__)

START_ATTEMPTS = 5
COMPLAIN_SECONDS = 20
ECHO_SECONDS = 0.2
# The API is forked once these are imported, and loads the rest of its code while the supervisor loads the workers'.
_SHARED = ("services.experiments.lifecycle", "services.production.traces")


class Stopped(Exception):  # not an error: it unwinds whatever the supervisor was waiting for
    pass


class Supervisor:
    """Keeps a group of processes running until a signal comes, or `is_over`."""

    def __init__(self, group: Group, is_over: Callable[[], bool] = lambda: False) -> None:
        self._group = group
        self._is_over = is_over
        self._stopping_since: float | None = None
        self._woken = threading.Event()
        self._model_workers: list[Child] = []
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._ask_to_stop)

    def wait_until(self, ready: Callable[[], bool], what: str) -> None:
        """Wait during the start, when a child that keeps failing is better reported than restarted for ever.

        There is no time limit, since a migration takes as long as the database is large.
        """
        complain_at = time.monotonic() + COMPLAIN_SECONDS
        while not ready():
            self._tick(0.02)
            for child in self._group.children:
                if child.failures >= START_ATTEMPTS and not child.process:
                    raise CommandError(f"Could not start {child.name}. {self._group.last_words(child)}")
            if time.monotonic() > complain_at:
                if self._group.migrating:
                    logs.tell("Still migrating the database.")
                else:
                    log.warning("Still waiting for %s; the logs say why.", what)
                complain_at = time.monotonic() + 3 * COMPLAIN_SECONDS

    def start_workers(self, env: Mapping[str, str]) -> None:
        """The model workers follow once they are asked for."""
        self._group.start(_worker("engine", "engine", env))
        self._model_workers = [_worker(f"model-{at + 1}", "model", env) for at in range(settings().model_workers)]

    def run(self) -> None:
        """Keep the group running."""
        while True:
            for _ in range(100):
                self._tick(0.1)
            self._group.trim_logs()

    def _tick(self, seconds: float) -> None:
        self._woken.wait(seconds)
        if self._stopping_since is not None or self._is_over():
            raise Stopped
        self._group.tend()
        while self._model_workers and self._group.needs_models:
            self._group.start(self._model_workers.pop(0))

    def _ask_to_stop(self, number: int, _frame: object) -> None:
        """A second signal stops at once. A closed terminal, or a wrapper that passes signals on, may send one twice."""
        if self._stopping_since is None:
            self._stopping_since = time.monotonic()
            self._group.halt = number == signal.SIGUSR1
            # Not set here, since the signal may have come while this thread held the event's lock.
            threading.Thread(target=self._woken.set).start()
        elif number != signal.SIGHUP and time.monotonic() - self._stopping_since > ECHO_SECONDS:
            self._group.hurry = True


def serve(
    *,
    port: int,
    host: str = LOOPBACK,
    exit_with: int | None = None,
    linger: int | None = None,
    with_models: bool = False,
) -> None:
    config = settings()
    if config.database_url and config.temporal_address and not config.secret_key:
        raise CommandError(
            f"With an outside database and Temporal, set {PREFIX}SECRET_KEY to one long random value on every machine."
        )
    parent = _parent(exit_with)
    with (
        on_demand.home_taken_over() if linger is None else home.locked(),
        _listen(host, port if linger is None else choose_port("api")) as listener,
    ):
        lingering = None if linger is None else on_demand.Lingering(linger)
        log_folder = home.folder("logs") if config.log_output == "files" else None
        logs.configure(file=log_folder / "supervisor.log" if log_folder else None)
        server = {"url": _local_url(listener), "ready": False, **leftovers.identify(os.getpid())}
        server |= lingering.described if lingering else {}
        home.publish(home.SERVER_FILE, server | {"temporal_ui_url": "", "children": {}})
        with suppress(Stopped), Group(logs=log_folder, holds_home=True) as group, closing(listener):
            group.needs_models = with_models
            group.on_stop = lambda: on_demand.mark_stopping(server)
            is_over = partial(lingering.is_over, server) if lingering else lambda: _is_gone(parent)
            _serve(group, listener, server, is_over)


def _serve(group: Group, listener: socket.socket, server: dict[str, Any], is_over: Callable[[], bool]) -> None:
    config = settings()
    postgres = None if config.database_url else EmbeddedPostgres()
    temporal = None if config.temporal_address else EmbeddedTemporal()
    supervisor = Supervisor(group, is_over)

    public_url = config.public_url or server["url"]
    server |= {
        "public_url": public_url,
        "database_url": postgres.url if postgres else "",
        "temporal_address": config.temporal_address,
        "temporal_namespace": config.temporal_namespace,
        "temporal_ui_url": config.temporal_ui_url or (public_url.rstrip("/") + TEMPORAL_UI_PATH if temporal else ""),
        "temporal_signed": config.temporal_signed,
        **(temporal.described if temporal else {}),
    }
    group.on_change = lambda: home.publish(home.SERVER_FILE, server | {"children": group.pids()})
    env = _completed(server, config.secret_key.get_secret_value() or home.secret(home.SECRET_KEY_FILE))

    api = Child("api", Function("api.main:main", listener.fileno(), _SHARED), env, pass_fds=[listener.fileno()])
    if temporal:
        group.start(temporal.child())
    # The API must not take work before Temporal is set up. It cannot without a database, so where the database is
    # ours, the API loads meanwhile and Postgres starts last. On every start but the first, none of this waits.
    if temporal and not postgres:
        supervisor.wait_until(temporal.set_up, "Temporal")
    group.start(api)
    supervisor.start_workers(env)
    if postgres:
        postgres.prepare()
        if temporal:
            supervisor.wait_until(temporal.set_up, "Temporal")
        group.start(postgres.child())

    def is_ready() -> bool:
        return api.process is not None and "engine" in group.pids() and _is_healthy(server["url"])

    supervisor.wait_until(is_ready, "the API to reach Postgres, Temporal and a worker")
    server["ready"] = True
    group.on_change()
    _announce(server)
    supervisor.run()


def run_workers() -> None:
    """The workers alone, logging to stderr. What the settings leave unset comes from the home's running server."""
    with reported():
        config = settings()
        server = {} if config.database_url and config.temporal_address else home.running_server()
        env = _completed(server, home.stored_secret_key() if server else config.secret_key.get_secret_value())
        missing = [PREFIX + name for name in ("DATABASE_URL", "TEMPORAL_ADDRESS", "SECRET_KEY")]
        if missing := [name for name in missing if not env.get(name)]:
            raise CommandError(f"Workers need `shipworthy serve` running on {config.home}, or {', '.join(missing)}.")
        logs.configure()
        with suppress(Stopped), Group(logs=None, holds_home=False) as group:
            supervisor = Supervisor(group)
            supervisor.start_workers(env)
            supervisor.run()


def _completed(server: Mapping[str, Any], secret_key: str) -> dict[str, str]:
    """The children's environment: each connection setting as the user gave it, else as the server has it."""
    config = settings()
    completed = {
        "home": str(config.home),
        "secret_key": secret_key,
        "temporal_signed": str(config.temporal_signed or server.get("temporal_signed", False)),
        "database_url": config.database_url.get_secret_value() or server.get("database_url", ""),
    }
    for name in ("public_url", "temporal_address", "temporal_namespace", "temporal_ui_url"):
        given = name in config.model_fields_set
        completed[name] = getattr(config, name) if given else server.get(name, "")
    named = {f"{PREFIX}{name.upper()}": value for name, value in completed.items()}
    # Settings are read in any letter case, so another spelling of a name must not be left to compete.
    return {name: value for name, value in os.environ.items() if name.upper() not in named} | named


def _worker(name: str, role: str, env: Mapping[str, str]) -> Child:
    preload = ("worker", "activities.llm") if role == "model" else ("worker",)
    return Child(name, Function("worker:run", role, preload), env)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CommandError(f"Port {port} is in use; choose another with --port.") from None
        raise CommandError(f"Cannot listen on {host} port {port} ({error}); check --host and --port.") from None
    # Accepted connections inherit this; a server that is handed a socket does not always set it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _parent(pid: int | None) -> psutil.Process | None:
    try:
        return psutil.Process(pid) if pid else None
    except psutil.NoSuchProcess:
        raise CommandError(f"--exit-with names process {pid}, which is not running.") from None


def _is_gone(parent: psutil.Process | None) -> bool:
    return parent is not None and not leftovers.alive(parent)


def _is_healthy(url: str) -> bool:
    # Not urllib, which would send this to the user's proxy.
    with (
        closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=2)) as connection,
        suppress(OSError, http.client.HTTPException),
    ):
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    return False


def _announce(server: Mapping[str, Any]) -> None:
    lines = [f"Shipworthy is ready at {server['url']}"]
    if server["temporal_ui_url"]:
        lines.append(f"  Temporal UI:  {server['temporal_ui_url']}")
    if home.path(home.TOKEN_FILE).exists():
        lines.append(f"  Admin token:  in {home.path(home.TOKEN_FILE)}")
    with suppress(FileNotFoundError):
        lines.append(f"  First admin:  {home.path('first-admin-link').read_text().strip()}")
    with suppress(BrokenPipeError):
        print("\n".join(lines), flush=True)
