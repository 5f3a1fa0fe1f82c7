"""The Temporal that `serve` runs unless another is named.

It has no sign-in. So it is private, in a network namespace of its own, or else all that crosses it is signed.
"""

import hmac
import json
import shutil
import socket
from contextlib import suppress

from runtime import home, private_network, programs
from runtime.commands import CommandError
from runtime.embedded import LOOPBACK, choose_port
from runtime.logs import tell
from runtime.processes import Child
from runtime.settings import SEARCH_ATTRIBUTES, TEMPORAL_UI_PATH, settings

TEMPORAL_FOLDER = "temporal"
_SET_ASIDE = "temporal-set-aside"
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
    """Temporal's development server and its UI, on a SQLite file. Use with the home locked."""

    def __init__(self) -> None:
        self._program = programs.temporal()
        self._namespace = settings().temporal_namespace
        self._port = choose_port("temporal")
        self._ui_port = choose_port("temporal-ui")
        self._marker = home.path(TEMPORAL_FOLDER) / "set-up"
        self._socket, ui_socket = (home.folder(home.SOCKETS_FOLDER) / name for name in ("temporal", "temporal-ui"))
        self._is_private = settings().temporal_private and private_network.is_allowed(str(self._socket))
        self._is_signed = settings().temporal_signed or not self._is_private
        self.address = f"unix:{self._socket}" if self._is_private else f"{LOOPBACK}:{self._port}"
        # For server.json.
        self.described = {
            "temporal_address": self.address,
            "temporal_ui_address": f"unix:{ui_socket}" if self._is_private else f"{LOOPBACK}:{self._ui_port}",
            "temporal_access": "private" if self._is_private else "signed",
            "temporal_signed": self._is_signed,
        }

    def child(self) -> Child:
        argv = [
            str(self._program),
            "server",
            "start-dev",
            f"--ip={LOOPBACK}",
            f"--port={self._port}",
            f"--ui-port={self._ui_port}",
            f"--ui-public-path={TEMPORAL_UI_PATH}",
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
        sockets = {"temporal": self._port, "temporal-ui": self._ui_port}
        relative = {f"../{home.SOCKETS_FOLDER}/{name}": port for name, port in sockets.items()}
        return Child(
            "temporal",
            private_network.command(relative, argv) if self._is_private else argv,
            env,
            cwd=home.path(TEMPORAL_FOLDER),
            stop_order=1,
            before_start=self._prepare_folder,
        )

    def set_up(self) -> bool:
        """Once for each namespace, set its retention and search attributes. False while the server is not up."""
        if self._marker.exists() and self._marker.read_text() == self._namespace:
            return True
        if not self._answers():
            return False
        attributes = [f"--name={name}" for name in SEARCH_ATTRIBUTES] + ["--type=Keyword"] * len(SEARCH_ATTRIBUTES)
        with suppress(CommandError):
            self._operate("namespace", "update", f"--retention={RETENTION}")
            self._operate("search-attribute", "create", *attributes)
            home.write(f"{TEMPORAL_FOLDER}/{self._marker.name}", self._namespace)
            return True
        return False

    def _operate(self, *argv: str) -> None:
        address = f"unix://{private_network.short_path(str(self._socket))}" if self._is_private else self.address
        target = [f"--address={address}", f"--namespace={self._namespace}", "--command-timeout=5s"]
        programs.run("set up Temporal", [self._program, "operator", *argv, *target, "--disable-config-file"])

    def _answers(self) -> bool:
        with socket.socket(socket.AF_UNIX if self._is_private else socket.AF_INET) as probe, suppress(OSError):
            probe.settimeout(1)
            if not self._is_private:
                return probe.connect_ex((LOOPBACK, self._port)) == 0
            probe.connect(private_network.short_path(str(self._socket)))
            probe.sendall(b"CONNECT temporal HTTP/1.1\r\n\r\n")
            return bool(probe.recv(64))
        return False

    def _prepare_folder(self) -> None:
        # Temporal makes its tables only in a new file, so one from an interrupted first start would never work.
        if not self._marker.exists():
            shutil.rmtree(home.path(TEMPORAL_FOLDER), ignore_errors=True)
        signer = self._marker.with_name("signed-with")
        if not self._is_signed:
            signer.unlink(missing_ok=True)
        elif not signer.exists() or signer.read_text() != _key_id():
            _set_aside()
            home.folder(TEMPORAL_FOLDER)
            home.write(f"{TEMPORAL_FOLDER}/{signer.name}", _key_id())
        home.folder(TEMPORAL_FOLDER)


def _key_id() -> str:
    return hmac.digest(home.stored_secret_key().encode(), b"id of the key that signs", "sha256").hex()


def _set_aside() -> None:
    """Our own unsigned workflows cannot be told from a stranger's. Workers start them afresh, as after a restore."""
    if home.path(TEMPORAL_FOLDER).exists():
        shutil.rmtree(home.path(_SET_ASIDE), ignore_errors=True)
        home.path(TEMPORAL_FOLDER).rename(home.path(_SET_ASIDE))
        tell(f"Temporal's histories are not signed with this key, so they moved to {_SET_ASIDE}. Running work goes on.")
