"""An agent's subprocess: a Python function on the project's interpreter, or any program."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from shipworthy.clock import TICK_SECONDS, Clock
from shipworthy.errors import ShipworthyError

SECRET_HEADER = "X-Shipworthy-Secret"
START_SECONDS = 300
_BOOT = Path(__file__).parent.parent / "sdk" / "boot.py"


@dataclass(frozen=True)
class Place:
    """Where an agent runs and listens. Without a `log`, what it prints goes to our standard error."""

    folder: Path
    environment: dict[str, str]
    log: Path | None = None
    host: str = "127.0.0.1"
    port: int = 0


class AgentProcess:
    process: subprocess.Popen[bytes]

    def __init__(self, place: Place, image: str) -> None:
        self.place = place
        self.image = image
        self.port = place.port
        self.secret = secrets.token_urlsafe(32)
        # It stands still while this process or the agent's is frozen.
        self.clock = Clock()
        self._stopped = threading.Event()

    def ready(self) -> dict[str, Any]:
        """Wait until it listens, and return what its code declares about the version."""
        raise NotImplementedError

    @property
    def url(self) -> str:
        host = {"0.0.0.0": socket.gethostname(), "::": socket.gethostname()}.get(self.place.host, self.place.host)
        return f"http://[{host}]:{self.port}/" if ":" in host else f"http://{host}:{self.port}/"

    def _spawn(self, command: list[str], extra: dict[str, str], keep: tuple[int, ...] = ()) -> None:
        log: IO[bytes] | None = self.place.log.open("ab") if self.place.log else None
        try:
            # In a session of its own, Ctrl-C reaches us first, and the experiment is cancelled rather than failed.
            self.process = subprocess.Popen(
                command,
                cwd=self.place.folder,
                env={**self.place.environment, "PYTHONUNBUFFERED": "1", **extra},
                stdin=subprocess.DEVNULL,
                stdout=log or 2,
                stderr=log or 2,
                pass_fds=keep,
                start_new_session=True,
            )
        except OSError as error:
            raise ShipworthyError(f"Cannot start {command[0]}: {error.strerror}.") from None
        finally:
            if log:
                log.close()
        threading.Thread(target=self._keep_time, daemon=True).start()

    def _keep_time(self) -> None:
        while not self._stopped.wait(TICK_SECONDS):
            if not self.frozen:
                self.clock.tick()

    @property
    def frozen(self) -> bool:
        """Whether a signal has suspended it. Before Python 3.13, macOS cannot tell."""
        with suppress(AttributeError, ChildProcessError):
            return os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
        return False

    def stop(self) -> None:
        self._stopped.set()
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(self.process.pid, signal.SIGTERM)
            self.process.wait(3)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def ended(self) -> ShipworthyError:
        """The error for a process that should still be running."""
        lines = self.place.log.read_text(errors="replace").strip().splitlines() if self.place.log else []
        said = f" Its last line in {self.place.log} is: {lines[-1]}" if lines else ""
        return ShipworthyError(f"The agent's process ended with status {self.process.wait()}.{said}")


class PythonProcess(AgentProcess):
    def __init__(
        self,
        reference: str,
        place: Place,
        code_folder: Path,
        image_for: Callable[[list[Path]], str] | None = None,
        more: dict[str, Any] | None = None,
    ) -> None:
        """`image_for` makes an agent's image from its modules, once it is loaded. `more` are settings for the host."""
        super().__init__(place, "")
        self._image_for = image_for
        self._reference = reference
        self._channel, theirs = socket.socketpair()
        with theirs:
            command = [str(project_python(place.folder, place.environment)), str(_BOOT), str(theirs.fileno())]
            self._spawn(command, {}, keep=(theirs.fileno(),))
        pydantic = find_spec("pydantic")
        settings = {
            "reference": reference,
            "host": place.host,
            "port": place.port,
            "secret": self.secret,
            "folders": [str(code_folder.resolve())],
            "cache_tag": sys.implementation.cache_tag,
            "libraries": [str(Path(pydantic.origin).parent.parent)] if pydantic and pydantic.origin else [],
            **(more or {}),
        }
        self._channel.sendall(json.dumps(settings).encode() + b"\n")

    def ready(self) -> dict[str, Any]:
        self._channel.settimeout(START_SECONDS)
        try:
            with self._channel.makefile("rb") as lines:
                reply = json.loads(lines.readline())
        except TimeoutError:
            raise ShipworthyError(f"{self._reference} did not finish loading in {START_SECONDS} seconds.") from None
        except (OSError, ValueError):
            raise self.ended() from None
        if "error" in reply:
            raise ShipworthyError(f"Cannot load {self._reference}: {reply['error']}")
        self.port = reply["port"]
        if self._image_for:
            self.image = self._image_for([Path(module) for module in reply["modules"]])
        with suppress(OSError):  # Whoever uses it sees that it has ended.
            self._channel.sendall(json.dumps(self.image).encode() + b"\n")
        return dict(reply["declared"])

    def stop(self) -> None:
        with suppress(OSError):  # First let the host answer the calls in flight.
            self._channel.settimeout(1)
            self._channel.sendall(b"\n")
            self._channel.recv(1)
        super().stop()
        self._channel.close()


class CommandProcess(AgentProcess):
    def __init__(self, command: str | list[str], place: Place, image: str) -> None:
        super().__init__(place, image)
        self.port = place.port or _free_port(place.host)
        programs = project_python(place.folder, place.environment).parent
        extra = {
            "PORT": str(self.port),
            "SHIPWORTHY_AGENT_HOST": place.host,
            "SHIPWORTHY_AGENT_PORT": str(self.port),
            "SHIPWORTHY_AGENT_SECRET": self.secret,
            "SHIPWORTHY_AGENT_IMAGE": image,
            "PATH": os.pathsep.join([str(programs), place.environment.get("PATH", os.defpath)]),
        }
        self._spawn(["/bin/sh", "-c", command] if isinstance(command, str) else command, extra)
        # If we are killed, this shell's input closes, and it ends the program in our place.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", 'read _; kill -s TERM -- "-$0"', str(self.process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def ready(self) -> dict[str, Any]:
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None:
            with suppress(OSError), socket.create_connection((self.place.host, self.port), timeout=1):
                return {}
            if time.monotonic() > deadline:
                raise ShipworthyError(f"The agent's command did not listen on $PORT in {START_SECONDS} seconds.")
            time.sleep(0.02)
        raise self.ended()

    def stop(self) -> None:
        self._guard.kill()
        self._guard.communicate()
        super().stop()


def project_python(folder: Path, environment: dict[str, str]) -> Path:
    """The active virtualenv, else the nearest one up to the repository's root, else SHIPWORTHY_PYTHON or ours."""
    candidates = [Path(environment["VIRTUAL_ENV"])] if environment.get("VIRTUAL_ENV") else []
    for parent in (folder, *folder.parents):
        # Anyone can put a .venv in a shared folder such as /tmp, so only the project's owner's counts.
        nearby = (parent / ".venv", parent / "venv")
        candidates += [each for each in nearby if each.exists() and each.stat().st_uid == folder.stat().st_uid]
        if (parent / ".git").exists():
            break
    if environment.get("CONDA_PREFIX") and environment.get("CONDA_DEFAULT_ENV") != "base":
        candidates.append(Path(environment["CONDA_PREFIX"]))
    interpreters = (candidate / "bin" / "python" for candidate in candidates)
    last_resort = Path(environment.get("SHIPWORTHY_PYTHON") or sys.executable)
    return next((python for python in interpreters if python.exists()), last_resort)


def _free_port(host: str) -> int:
    with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        return int(probe.getsockname()[1])
