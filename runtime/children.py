"""Our own processes under the supervisor: the API and the workers. They are named here, never imported."""

import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from runtime.processes import Child
from runtime.settings import PREFIX, settings

log = logging.getLogger(__name__)


def environment(completed: Mapping[str, str]) -> dict[str, str]:
    """Our own environment, with the settings that the supervisor worked out."""
    named = {f"{PREFIX}{name.upper()}": value for name, value in {"home": str(settings().home), **completed}.items()}
    # Settings are read in any letter case, so another spelling of a name must not be left to compete.
    return {name: value for name, value in os.environ.items() if name.upper() not in named} | named


def api(listener: socket.socket, env: Mapping[str, str]) -> Child:
    return Child("api", _call("api.main:main", str(listener.fileno())), env, pass_fds=[listener.fileno()])


def engine_worker(env: Mapping[str, str]) -> Child:
    return Child("engine", _call("worker:run", "engine"), env)


def model_workers(env: Mapping[str, str]) -> list[Child]:
    numbers = range(1, settings().model_workers + 1)
    return [Child(f"model-{number}", _call("worker:run", "model"), env) for number in numbers]


def _call(function: str, argument: str) -> list[str]:
    return [sys.executable, "-P", "-m", "shipworthy.launcher", "child", function, argument]


# A branch registers nothing: its models are only in its snapshot.
_ANY_MODEL = "select exists(select from models) or exists(select from snapshots where models::text <> '[]')"


def watch_for_models(database_url: str) -> threading.Event:
    """An event that is set once there is a model. Until then, model workers would only cost memory."""
    found = threading.Event()
    threading.Thread(target=_watch, args=(database_url, found), daemon=True).start()
    return found


def _watch(database_url: str, found: threading.Event) -> None:
    import psycopg  # here, so that its import does not delay the start

    while not found.is_set():
        with suppress(psycopg.Error), psycopg.connect(database_url, autocommit=True, connect_timeout=5) as connection:
            # Asking for a table before it is migrated would fill Postgres's log with errors.
            for question in ("select to_regclass('models') is not null", _ANY_MODEL):
                while connection.execute(question).fetchone() != (True,):
                    time.sleep(0.25)
            found.set()
        time.sleep(0.5)


def register_search_attributes() -> None:
    """Prepare an outside Temporal. Waits briefly; if it is down, the start goes on and so do the attempts."""
    thread = threading.Thread(target=_register, daemon=True)
    thread.start()
    thread.join(5)


def _register() -> None:
    import asyncio

    from temporalio.service import RPCError, RPCStatusCode

    from runtime import temporal

    pause = 0.5
    while True:
        try:
            asyncio.run(temporal.register_search_attributes())
            return
        except (RuntimeError, RPCError) as error:
            log.warning("Could not register search attributes with %s: %s", settings().temporal_address, error)
            if isinstance(error, RPCError) and error.status == RPCStatusCode.PERMISSION_DENIED:
                return
        time.sleep(pause)
        pause = min(pause * 2, 15)
