"""Starts the agent that an eval file names, and works out its image."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from shipworthy.errors import ShipworthyError
from shipworthy.evalfile.loader import EvalFile
from shipworthy.home import home_folder
from shipworthy.hosting.image import Sources
from shipworthy.hosting.processes import AgentProcess, CommandProcess, Place, PythonProcess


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
    env_file = file.spec.agent.env_file
    data = [path for part in file.spec.evals if (path := file.dataset_file(part))]
    return [file.document.path, *data, *reports, *([file.folder / env_file] if env_file else [])]


def folder_image(file: EvalFile, entry: str | list[str], reports: Iterable[Path]) -> str:
    """The image of a `command:` agent, or of a `url:` one on this machine. `entry` is that command or URL."""
    sources, place = Sources(file.folder, _not_code(file, reports)), Place(file.folder, file.environment)
    return _started_as(sources.program_image(file.spec.agent.command or "", place), entry)


@contextmanager
def hosted(file: EvalFile, place: Place, reports: Iterable[Path] = ()) -> Iterator[AgentProcess | None]:
    """Starts the agent without waiting for it. None if the file's agent is not ours to run."""
    agent = file.spec.agent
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
