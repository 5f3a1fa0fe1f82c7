"""The embedded Temporal and its UI: the development server, on a SQLite file in the home."""

import json
import shutil
from contextlib import suppress

from runtime import home, ports, programs
from runtime.errors import CommandError
from runtime.processes import Child
from runtime.settings import SEARCH_ATTRIBUTES, settings

FOLDER = "temporal"
RETENTION = "168h"

_DYNAMIC_CONFIG = {
    "frontend.enableServerVersionCheck": False,
    # One partition a queue: with several, a task can wait in one while the worker polls another.
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
    # All workflows share one shard here, and the defaults of 20 reads a second would add 50 ms to every step.
    "history.transferProcessorMaxPollRPS": 500,
    "history.timerProcessorMaxPollRPS": 500,
    "system.enableActivityEagerExecution": True,
    # Housekeeping that only large clusters need.
    "worker.historyScannerEnabled": False,
    "worker.taskQueueScannerEnabled": False,
}


class EmbeddedTemporal:
    """Use with the home locked."""

    def __init__(self) -> None:
        self._program = programs.temporal()
        self._namespace = settings().temporal_namespace
        self._port = ports.choose("temporal")
        self._ui_port = ports.choose("temporal-ui")
        self._marker = home.path(FOLDER) / "set-up"
        self.address = f"{ports.LOOPBACK}:{self._port}"
        self.ui_url = f"http://{ports.LOOPBACK}:{self._ui_port}"

    def child(self) -> Child:
        argv = [
            "server",
            "start-dev",
            f"--ip={ports.LOOPBACK}",
            f"--port={self._port}",
            f"--ui-port={self._ui_port}",
            f"--namespace={self._namespace}",
            # Relative, since the name becomes part of a URL, where a home's `?` or `#` would mean something.
            "--db-filename=temporal.db",
            "--sqlite-pragma=journal_mode=WAL",
            "--sqlite-pragma=synchronous=NORMAL",
            f"--log-format={settings().log_format}",
            "--log-level=error",
            *(f"--dynamic-config-value={key}={json.dumps(value)}" for key, value in _DYNAMIC_CONFIG.items()),
        ]
        env = programs.environment() | {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "GOGC": "200"}
        return Child(
            "temporal",
            [self._program, *argv],
            env,
            cwd=home.path(FOLDER),
            stop_order=1,
            before_start=self._discard_unfinished,
        )

    def set_up(self) -> bool:
        """Once for each namespace, set its retention and search attributes. False while the server is not up."""
        if self._marker.exists() and self._marker.read_text() == self._namespace:
            return True
        if not ports.answers(self._port):
            return False
        attributes = [f"--name={name}" for name in SEARCH_ATTRIBUTES] + ["--type=Keyword"] * len(SEARCH_ATTRIBUTES)
        with suppress(CommandError):
            self._operate("namespace", "update", f"--retention={RETENTION}")
            self._operate("search-attribute", "create", *attributes)
            home.write(f"{FOLDER}/{self._marker.name}", self._namespace)
            return True
        return False

    def _operate(self, *argv: str) -> None:
        target = [f"--address={self.address}", f"--namespace={self._namespace}", "--command-timeout=5s"]
        programs.run("set up Temporal", [self._program, "operator", *argv, *target, "--disable-config-file"])

    def _discard_unfinished(self) -> None:
        # Temporal makes its tables only in a new file, so one from an interrupted first start would never work.
        if not self._marker.exists():
            shutil.rmtree(home.path(FOLDER), ignore_errors=True)
        home.folder(FOLDER)
