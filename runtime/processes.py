"""A group of child processes that are kept running, and that do not outlive the process that started them."""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, Self

from runtime import commands, forks, home, leftovers, notices
from runtime.logs import tell
from runtime.notices import Notice

log = logging.getLogger(__name__)

DRAIN_SECONDS = 15
STEADY_SECONDS = 10
MAX_LOG_BYTES = 20 * 2**20


@dataclass(frozen=True)
class Function:
    """One of our own processes. The supervisor knows its code only by name."""

    # As `module:function`.
    name: str
    argument: str | int
    # Imported before it is forked, so that other children need not import them again.
    preload: Sequence[str]

    @property
    def argv(self) -> list[str]:
        return [sys.executable, "-P", "-m", "shipworthy.launcher", "child", self.name, str(self.argument)]


Process = subprocess.Popen[bytes] | forks.Fork


@dataclass
class Child:
    name: str
    program: Sequence[str | Path] | Function
    env: Mapping[str, str]
    cwd: Path | None = None
    pass_fds: Sequence[int] = ()
    stop_signal: signal.Signals = signal.SIGTERM
    # Ends it at once, and loses nothing that it has committed.
    halt_signal: signal.Signals = signal.SIGKILL
    # Children stop in this order, so that each can still reach what it drains into.
    stop_order: int = 0
    before_start: Callable[[], None] = lambda: None

    process: Process | None = field(default=None, init=False)
    identity: dict[str, float] = field(default_factory=dict, init=False)
    started_at: float = field(default=0, init=False)
    restart_at: float = field(default=0, init=False)
    failures: int = field(default=0, init=False)


def back_off(failures: int) -> float:
    return min(5.0, 0.1 * 2.0 ** min(failures - 1, 10))


class Group:
    def __init__(self, *, logs: Path | None, holds_home: bool) -> None:
        """Without a folder for `logs`, children write to our own stderr."""
        self.children: list[Child] = []
        self.on_change: Callable[[], None] = lambda: None
        self.on_stop: Callable[[], None] = lambda: None
        # Set to end a stop at once.
        self.hurry = False
        # Set to stop all children at once, where none has work in hand.
        self.halt = False
        self.migrating = False
        self.needs_models = False
        self._preloader = forks.Preloader()
        self._notices, self._notices_writer = os.pipe()
        for descriptor in (self._notices, self._notices_writer):
            os.set_blocking(descriptor, False)
        self._logs = logs
        self._holds_home = holds_home
        self._guard = _start_guard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with suppress(OSError):
            self.on_stop()
        for child in self.children if self.halt else ():
            if child.process:
                child.process.send_signal(child.halt_signal)
        for order in sorted({child.stop_order for child in self.children}):
            self._stop([child for child in self.children if child.stop_order == order])
        self._guard.communicate(b"[]\n")
        os.close(self._notices)
        os.close(self._notices_writer)

    def start(self, child: Child) -> None:
        """One that waits for its code to be imported is started later, by `tend`."""
        self.children.append(child)
        if self._can_spawn(child):
            self._spawn(child)

    def pids(self) -> dict[str, int]:
        return {child.name: child.process.pid for child in self.children if child.process}

    def tend(self) -> None:
        """Notice children that ended, and restart those whose pause is over. Call often."""
        self._read_notices()
        if self._guard.poll() is not None:
            self._guard.communicate()
            self._guard = _start_guard()
            self._record()
        for child in self.children:
            if child.process and child.process.poll() is not None:
                self._ended(child, child.process)
            elif not child.process and time.monotonic() >= child.restart_at and self._can_spawn(child):
                self._restart(child)

    def last_words(self, child: Child) -> str:
        """A sentence that points to the end of the child's output."""
        if not self._logs:
            return "See its output above."
        file = self._logs / f"{child.name}.log"
        lines = file.read_text(errors="replace").strip().splitlines()
        return f"{file} ends: {lines[-1] if lines else '(nothing)'}"

    def trim_logs(self) -> None:
        """Copy and truncate, because the writers keep their files open."""
        for file in self._logs.glob("*.log") if self._logs else ():
            with suppress(OSError):
                if file.stat().st_size > MAX_LOG_BYTES:
                    shutil.copyfile(file, file.with_suffix(".log.1"))
                    os.truncate(file, 0)

    def _read_notices(self) -> bytes:
        """The API and each worker report the same migration; the operator is told once."""
        received = b""
        with suppress(BlockingIOError):
            received = os.read(self._notices, 4096)
        for notice in received:
            if notice == Notice.MIGRATING and not self.migrating:
                self.migrating = True
                tell("Migrating the database. A large one can take minutes; stopping now loses nothing.")
            elif notice == Notice.MIGRATED and self.migrating:
                self.migrating = False
                tell("Migrated the database.")
            self.needs_models |= notice == Notice.NEEDS_MODELS
        return received

    def _can_spawn(self, child: Child) -> bool:
        if forks.POSSIBLE and isinstance(child.program, Function):
            return self._preloader.has_loaded(child.program.preload)
        return True

    def _spawn(self, child: Child) -> None:
        child.before_start()
        env = {**child.env, notices.PIPE: str(self._notices_writer)}
        with (self._logs / f"{child.name}.log").open("ab") if self._logs else nullcontext(sys.stderr) as output:
            child.process = _process(child, env, [*child.pass_fds, self._notices_writer], output)
        child.started_at = time.monotonic()
        child.identity = leftovers.identify(child.process.pid) | {"signal": child.stop_signal}
        log.info("Started %s (pid %d).", child.name, child.process.pid)
        self._record()

    def _restart(self, child: Child) -> None:
        try:
            self._spawn(child)
        except OSError as error:
            log.error("Could not restart %s: %s", child.name, error)
            self._pause(child)

    def _ended(self, child: Child, process: Process) -> None:
        _kill_group(process)
        if time.monotonic() - child.started_at > STEADY_SECONDS:
            child.failures = 0
        child.process = None
        log.warning("%s ended with status %d; restarting it.", child.name, process.returncode)
        self._pause(child)
        self._record()

    def _pause(self, child: Child) -> None:
        child.failures += 1
        child.restart_at = time.monotonic() + back_off(child.failures)

    def _stop(self, children: list[Child]) -> None:
        running = [(child, child.process) for child in children if child.process]
        for child, process in running:
            process.send_signal(child.stop_signal)
        # The services that come after our own processes stop quickly, and must stop cleanly.
        self._wait([process for _, process in running], may_hurry=not any(child.stop_order for child in children))
        for child, process in running:
            if process.poll() is None:
                log.warning("%s has not stopped in time; killing it.", child.name)
            _kill_group(process)
            process.wait()
            child.process = None
            log.info("Stopped %s.", child.name)

    def _wait(self, processes: list[Process], *, may_hurry: bool) -> None:
        began = asked = time.monotonic()
        told = False
        while any(process.poll() is None for process in processes) and time.monotonic() - asked < DRAIN_SECONDS:
            if may_hurry and self.hurry:
                return
            if Notice.MORE_TIME in self._read_notices():
                asked = time.monotonic()
            if asked - began > 1 and not told:
                told = True
                log.error("Waiting for production calls to finish. Press Ctrl-C, or send SIGTERM, to stop at once.")
            time.sleep(0.01)

    def _record(self) -> None:
        children = [child.identity for child in self.children if child.process]
        assert self._guard.stdin
        try:
            self._guard.stdin.write(json.dumps(children).encode() + b"\n")
            if self._holds_home:
                record = {"supervisor": leftovers.identify(os.getpid()), "children": children}
                home.publish(leftovers.RECORD_FILE, record)
            self.on_change()
        except OSError as error:
            # A full disk must not end supervision: Postgres has to be restarted once there is room again.
            log.error("Could not record the running processes: %s", error)


def _process(child: Child, env: Mapping[str, str], pass_fds: Sequence[int], output: IO[Any]) -> Process:
    """In a session of its own, a child hears of Ctrl-C from us, in its turn, and not from the terminal."""
    program = child.program
    if forks.POSSIBLE and isinstance(program, Function):
        run = partial(commands.run_child, program.name, program.argument)
        return forks.Fork(run, f"shipworthy {child.name}", env, pass_fds, output)
    return subprocess.Popen(
        program.argv if isinstance(program, Function) else program,
        env=env,
        cwd=child.cwd,
        pass_fds=pass_fds,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )


def _start_guard() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", leftovers.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )


def _kill_group(process: Process) -> None:
    """The child, and whatever it started and left behind."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
