"""Stopping the children of a supervisor that was killed.

Run as a script, this is the supervisor's guard: it reads the list of children from a pipe, and stops them when the
pipe closes. If the guard was killed too, the next start does the same from the list in the home.
"""

import json
import signal
import sys
import time
from contextlib import suppress
from typing import Any

import psutil

RECORD_FILE = "processes.json"
GRACE_SECONDS = 2


def identify(pid: int) -> dict[str, float]:
    """A pid is reused, by anyone; together with a start time it names one process."""
    return {"pid": pid, "started": psutil.Process(pid).create_time()}


def find(pid: int, started: float) -> psutil.Process | None:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        # Linux derives start times from a boot time in whole seconds, which clock adjustments can shift by one.
        if abs(process.create_time() - started) < 1.5 and alive(process):
            return process
    return None


def alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def stop_recorded(record: dict[str, Any]) -> None:
    # A copy of a home in use lists another supervisor's children.
    if record and not find(**record["supervisor"]):
        stop(record["children"])


def stop(children: list[dict[str, Any]]) -> None:
    family = []
    for child in children:
        if process := find(child["pid"], child["started"]):
            with suppress(psutil.Error):
                family += [process, *process.children(recursive=True)]
                process.send_signal(child["signal"])
    _wait(family)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    _wait(family)


def _wait(processes: list[psutil.Process]) -> None:
    # psutil's own wait counts a zombie as alive, and in a container nobody may ever collect it.
    deadline = time.monotonic() + GRACE_SECONDS
    while any(map(alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _guard() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    children = []
    for line in sys.stdin:
        children = json.loads(line)
    stop(children)


if __name__ == "__main__":
    _guard()
