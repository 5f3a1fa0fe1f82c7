"""Hosting the agent that an eval file names, and telling the server where it is."""

import hashlib
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from shipworthy.client.agents import Agents
from shipworthy.client.evaluators import Evaluators
from shipworthy.clock import TICK_SECONDS, Stopwatch
from shipworthy.errors import ApiError, ShipworthyError
from shipworthy.evalfile.loading import EvalFile
from shipworthy.home import home_folder
from shipworthy.hosting.processes import SECRET_HEADER, AgentProcess, CommandProcess, Place, PythonProcess
from shipworthy.hosting.sources import Sources

TTL_SECONDS = 30
RENEW_SECONDS = 1
# How long we stay after the agent has crashed, for the server to see that it was not we who went.
CRASH_SECONDS = 1


def log_of(file: EvalFile) -> Path:
    """An emptied log, one for each eval file."""
    log = home_folder("logs") / f"agent-{hashlib.sha256(bytes(file.document.path.resolve())).hexdigest()[:8]}.log"
    log.write_bytes(b"")
    return log


def code_of(reference: str, place: Place) -> tuple[Path, list[Path]]:
    """The folder that holds a function's code, and its file if the reference names one."""
    source = reference.rpartition(":")[0]
    entry = [(place.folder / source).resolve()] if source.endswith(".py") else []
    if entry and not entry[0].is_file():
        raise ShipworthyError(f"Cannot load {reference}: there is no file {source} in {place.folder}.")
    inside = not entry or entry[0].is_relative_to(place.folder.resolve())
    return place.folder if inside else entry[0].parent, entry


def start_python(reference: str, place: Place, without: Iterable[Path] = ()) -> AgentProcess:
    folder, entry = code_of(reference, place)
    sources = Sources(folder, without)

    def image_for(modules: list[Path]) -> str:
        return _started_as(sources.python_image([*entry, *modules]), reference)

    return PythonProcess(reference, place, folder, image_for)


def _started_as(image: str, entry: str | list[str]) -> str:
    """Two functions in one folder are two agents, so the image also covers how the code is entered."""
    return "sha256:" + hashlib.sha256(f"{image} {entry}".encode()).hexdigest()


def _not_code(file: EvalFile, reports: Iterable[Path]) -> list[Path]:
    env_file = file.shape.agent.env_file
    data = [path for part in file.shape.evals if (path := file.dataset_file(part))]
    return [file.document.path, *data, *reports, *([file.folder / env_file] if env_file else [])]


def folder_image(file: EvalFile, entry: str | list[str], reports: Iterable[Path]) -> str:
    """The image of a `command:` agent, or of a `url:` one on this machine. `entry` is that command or URL."""
    sources, place = Sources(file.folder, _not_code(file, reports)), Place(file.folder, file.environment)
    return _started_as(sources.program_image(file.shape.agent.command or "", place), entry)


@contextmanager
def hosted(file: EvalFile, place: Place, reports: Iterable[Path] = ()) -> Iterator[AgentProcess | None]:
    """Starts the agent without waiting for it. None if the file's agent is not ours to run."""
    agent = file.shape.agent
    process: AgentProcess
    if agent.python:
        process = start_python(agent.python, place, _not_code(file, reports))
    elif agent.command:
        process = CommandProcess(agent.command, place, folder_image(file, agent.command, reports))
    else:
        yield None
        return
    try:
        yield process
    finally:
        process.stop()


@contextmanager
def announced(owners: Agents | Evaluators, name: str, process: AgentProcess, url: str | None = None) -> Iterator[int]:
    """The id of an endpoint that is renewed for as long as the block lasts.

    The renewals are also how the server tells an agent that broke a call from a host that was killed or frozen.
    """
    done, watch = threading.Event(), Stopwatch(process.clock)

    def announce(stalled: float) -> int:
        headers = {SECRET_HEADER: process.secret}
        return owners.announce(name, process.image, url or process.url, headers, TTL_SECONDS, stalled)["id"]

    def renew() -> None:
        reported = renewed_at = 0.0
        while not done.wait(TICK_SECONDS):
            if process.frozen:
                continue
            process.clock.tick()  # So that a freeze is over, and is reported in one piece.
            stalled = watch.stalled - reported if watch.stalled - reported > TICK_SECONDS else 0
            if stalled or process.process.poll() is not None or watch.seconds - renewed_at > RENEW_SECONDS:
                with suppress(ApiError):  # The server may be restarting.
                    endpoints.append(announce(stalled))
                    reported += stalled
                renewed_at = watch.seconds

    # After a long freeze, the endpoint has lapsed and comes back under another id.
    endpoints = deque([announce(0)], maxlen=1)
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        with drained(owners, name, lambda: endpoints[0]) if isinstance(owners, Agents) else nullcontext():
            yield endpoints[0]
    finally:
        if process.process.poll() is not None:
            time.sleep(CRASH_SECONDS)
        done.set()
        renewer.join(1)
        with suppress(ApiError):
            owners.withdraw(name, endpoints[0])


@contextmanager
def drained(agents: Agents, name: str, endpoint: Callable[[], int]) -> Iterator[None]:
    """After the block, takes no more calls and lets those of production finish. Another Ctrl-C ends the wait."""
    try:
        yield
    finally:
        with suppress(ApiError):  # With the server gone, so are its calls.
            if calls := agents.drain(name, endpoint()):
                print(
                    f"Waiting for production calls to finish ({calls}). Press Ctrl-C to stop at once.", file=sys.stderr
                )
                while agents.drain(name, endpoint(), wait=30):
                    pass
