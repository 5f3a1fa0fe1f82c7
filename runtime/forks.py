"""Starting our own Python processes by forking the supervisor, so that the code which they share is imported once."""

import gc
import importlib
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, NoReturn

from setproctitle import setproctitle

from runtime.settings import settings

# On macOS, system libraries crash in a fork that does not go on to start another program.
POSSIBLE = sys.platform == "linux"
_HANDLED = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1}


class Preloader:
    """Imports modules in a thread, so that the supervisor goes on supervising.

    They must leave no thread running and no file open, since a fork keeps neither.
    """

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._begun: set[str] = set()

    def has_loaded(self, modules: Sequence[str]) -> bool:
        """Whether it is safe to fork a process that needs these. If they are missing, it begins to import them."""
        if self._thread and self._thread.is_alive():
            return False
        if missing := [name for name in modules if name not in self._begun]:
            self._begun.update(missing)
            self._thread = threading.Thread(target=_load, args=(missing,), daemon=True)
            self._thread.start()
        return not missing


def _load(modules: Sequence[str]) -> None:
    # What is imported lives for ever, so collecting garbage meanwhile only takes time.
    gc.disable()
    # The supervisor waits this long for this thread after each system call. Python's own choice is 5 ms.
    usual = sys.getswitchinterval()
    sys.setswitchinterval(0.0002)
    with suppress(Exception):  # The child meets the same failure, and reports it in its log.
        for name in modules:
            importlib.import_module(name)
    sys.setswitchinterval(usual)
    gc.freeze()
    gc.enable()


class Fork:
    """A child in a session of its own, with as much of the interface of `subprocess.Popen` as the supervisor uses."""

    def __init__(
        self, run: Callable[[], None], title: str, env: Mapping[str, str], pass_fds: Sequence[int], output: IO[Any]
    ) -> None:
        self.returncode: int | None = None
        sys.stdout.flush()
        # A signal must not find the child with the supervisor's handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED)
        try:
            self.pid = os.fork()
            if self.pid == 0:
                _become(run, title, env, pass_fds, output)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def poll(self) -> int | None:
        return self._collect(os.WNOHANG)

    def wait(self) -> int | None:
        return self._collect(0)

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def _collect(self, options: int) -> int | None:
        if self.returncode is None:
            ended, status = os.waitpid(self.pid, options)
            self.returncode = os.waitstatus_to_exitcode(status) if ended else None
        return self.returncode


def _become(
    run: Callable[[], None], title: str, env: Mapping[str, str], pass_fds: Sequence[int], output: IO[Any]
) -> NoReturn:
    """Leaves the child as a new process would be, runs it, and never returns into the supervisor's code."""
    status = 1
    try:
        os.setsid()
        setproctitle(title)
        logging.basicConfig(force=True)
        _keep_only(pass_fds, output)
        os.environ.clear()
        os.environ.update(env)
        settings.cache_clear()
        for number in _HANDLED:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _HANDLED)
        run()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)


def _keep_only(descriptors: Sequence[int], output: IO[Any]) -> None:
    """A child must not hold the home's lock or the guard's pipe, which tell others that the supervisor is gone.

    They are replaced and not closed, so that an object which still has one's number cannot reach another file by it.
    """
    for standard in (1, 2):
        os.dup2(output.fileno(), standard)
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(name) for name in os.listdir("/proc/self/fd")} - {1, 2, nothing, *descriptors}:
        os.dup2(nothing, descriptor, inheritable=descriptor == 0)
