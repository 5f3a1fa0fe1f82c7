"""The process that hosts a Python agent, an evaluator or a world.

Its parent sends one line of settings over a socket and gets one line back: the agent's description and modules, or why
it did not load. It then sends the image, and calls are answered from there on. An empty line warns that the host is
about to be stopped. When the socket closes, however the parent ended, the host ends too.
"""

from __future__ import annotations

import asyncio
import importlib
import importlib.util
import json
import logging
import os
import resource
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import machinery
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, ModuleType
from typing import IO, Any

from shipworthy.errors import ShipworthyError
from shipworthy.sdk import callers, instrumentors, tracing
from shipworthy.sdk.agent import as_agent
from shipworthy.sdk.calls import HostedEvaluator, answer, flag_resource
from shipworthy.sdk.context import running
from shipworthy.sdk.imports import imported_by, is_project_folder, loaded_files
from shipworthy.sdk.outputs import jsonable
from shipworthy.sdk.server import AgentServer, Respond
from shipworthy.sdk.worlds import HostedWorld

_PYDANTIC = ("pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection")


def main(descriptor: int) -> None:
    parent = socket.socket(fileno=descriptor)
    parent.set_inheritable(False)
    lines = parent.makefile("rb", buffering=0)  # A thread that waits on a buffer would block the interpreter's exit.
    line = lines.readline()
    if not line:
        return
    settings = json.loads(line)
    servers: list[AgentServer] = []
    threading.Thread(target=_follow, args=(parent, lines, settings, servers), daemon=True).start()
    give_threads_event_loops()
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    _prepare(settings)
    try:
        respond, described = _hosted(settings)
        server = AgentServer((settings["host"], settings["port"]), respond, settings["secret"], loop)
        reply = json.dumps({"port": server.server_address[1], **described}, default=jsonable)
    except BaseException as error:
        traceback.print_exc()
        parent.sendall(json.dumps({"error": _explain(error)}).encode() + b"\n")
        return
    servers.append(server)
    parent.sendall(reply.encode() + b"\n")
    loop.run_forever()


def _hosted(settings: dict[str, Any]) -> tuple[Respond, dict[str, Any]]:
    ours = set(sys.modules)
    found = load(settings["reference"])
    modules = imported_by(loaded_files(sys.modules.keys() - ours))
    if "evaluator" in settings:
        evaluator = HostedEvaluator(found, modules, settings)
        return evaluator.answer, {"declared": evaluator.describe()}
    if "world" in settings:
        world = HostedWorld(found, modules, settings)
        return world.answer, {"declared": world.describe()}
    agent = as_agent(found)
    described = {"declared": agent.describe(), "modules": sorted(map(str, modules))}
    instrumentors.start()
    return lambda request, wait: answer(agent, settings["image"], request, wait), described


def _prepare(settings: dict[str, Any]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.getLogger("shipworthy").addHandler(handler)
    logging.getLogger("shipworthy").propagate = False
    with suppress(ValueError, OSError):  # A thousand calls at once need more than the usual 1,024 descriptors.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_240 if hard < 0 else min(hard, 10_240)), hard))
    if settings["cache_tag"] == sys.implementation.cache_tag:
        sys.meta_path.append(_PydanticFinder(settings["libraries"]))
    distrust_bytecode([Path(folder) for folder in settings["folders"]])
    carry_context_into_threads()
    callers.hosted = True
    flag_resource()
    sys.argv = [settings["reference"].rpartition(":")[0]]


class _PydanticFinder:
    """Finds our copy of pydantic for a project that has none and runs the same version of Python."""

    def __init__(self, folders: list[str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, self._folders) if name in _PYDANTIC else None


def _follow(parent: socket.socket, lines: IO[bytes], settings: dict[str, Any], servers: list[AgentServer]) -> None:
    """Starts serving when the parent sends the image, and ends with the parent. `servers` is empty until then."""
    with suppress(OSError):
        while line := lines.readline().strip():
            settings["image"] = json.loads(line)
            threading.Thread(target=servers[0].serve_forever, daemon=True).start()
    for server in servers:
        server.abandon_calls()
    with suppress(OSError):
        parent.sendall(b"\n")
        parent.recv(1)
    os.killpg(0, signal.SIGKILL)  # The host leads its own group, which holds whatever the agent started.


def _explain(error: BaseException) -> str:
    if isinstance(error, ShipworthyError):
        return str(error)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if _is_the_projects(f.filename)]
    place = f" ({os.path.relpath(frames[-1].filename)}, line {frames[-1].lineno})" if frames else ""
    advice = f"; install it for {sys.executable}" if isinstance(error, ModuleNotFoundError) else ""
    return f"{type(error).__name__}: {error}{place}{advice}."


def _is_the_projects(filename: str) -> bool:
    path = Path(filename)
    return (
        path.is_relative_to(Path.cwd()) and "site-packages" not in path.parts and path.parent != Path(__file__).parent
    )


def load(reference: str) -> Any:
    """The object that `agent.py:agent` or `package.module:agent` names, starting from the working directory."""
    source, _, attribute = reference.rpartition(":")
    sys.path.insert(0, str(Path.cwd()))
    found: Any = _import_file(Path(source).absolute()) if source.endswith(".py") else _import_module(source)
    for name in attribute.split("."):
        if not hasattr(found, name):
            raise ShipworthyError(f"{source} defines no {attribute!r}; check the name after the colon.")
        found = getattr(found, name)
    return found


def _import_file(path: Path) -> ModuleType:
    root = path.parent
    while (root / "__init__.py").exists() and root.name.isidentifier():
        root = root.parent
    sys.path.insert(0, str(root))
    if root != path.parent:  # Inside a package, relative imports must work; so must plain ones of its neighbours.
        sys.path.append(str(path.parent))
        return _import_module(".".join(path.relative_to(root).with_suffix("").parts))
    _give_way(files=[path])
    name = f"{path.stem}_agent" if path.stem in sys.modules else path.stem
    loader = machinery.SourceFileLoader(name, str(path))
    spec = machinery.ModuleSpec(name, loader, origin=str(path))
    spec.has_location = True
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    _give_way(names=[name])
    return importlib.import_module(name)


def _give_way(files: Sequence[Path] = (), names: Sequence[str] = ()) -> None:
    """Forgets the modules that this host has loaded, where the code imports one of the project's own by that name.

    So a `calendar.py` beside the agent is the one that it gets, as under `python agent.py`. The host keeps its own.
    """
    folder = Path(sys.path[0]).resolve()
    beside = {entry.removesuffix(".py") for entry in os.listdir(folder)} if folder.is_dir() else set()
    clashes = {name for name in beside & sys.modules.keys() - {"__main__", "shipworthy"} if _is_from_a_file(name)}
    if not clashes:
        return
    for file in imported_by(files, names, [folder], ask_python=False) - {each.resolve() for each in files}:
        parts = file.relative_to(folder).with_suffix("").parts if file.is_relative_to(folder) else ("",)
        if parts[0] in clashes and (len(parts) == 1 or (folder / parts[0] / "__init__.py").exists()):
            sys.modules.pop(".".join(parts).removesuffix(".__init__"), None)


def _is_from_a_file(name: str) -> bool:
    """Python finds its built-in and frozen modules before any project's."""
    return bool(getattr(getattr(sys.modules[name], "__spec__", None), "has_location", False))


def give_threads_event_loops() -> None:
    """In a script, `asyncio.get_event_loop()` makes a loop, but only on the main thread. Here calls run on others."""
    if sys.version_info >= (3, 14):  # It makes none in a script either.
        return

    class LoopForEachThread(asyncio.DefaultEventLoopPolicy):
        def get_event_loop(self) -> asyncio.AbstractEventLoop:
            with suppress(RuntimeError):
                if not (loop := super().get_event_loop()).is_closed():
                    return loop
            self.set_event_loop(loop := self.new_event_loop())
            return loop

    asyncio.set_event_loop_policy(LoopForEachThread())


def distrust_bytecode(folders: list[Path]) -> None:
    """Python trusts a .pyc after an edit of the same size within the same second, and would run the old code.

    Modules in `folders` are compiled afresh, and leave no .pyc. The project's others use one that is newer than they.
    """
    cached = machinery.SourceFileLoader.get_code

    def get_code(loader: machinery.SourceFileLoader, name: str) -> CodeType | None:
        if is_project_folder(os.path.dirname(loader.path)):
            source = Path(loader.path).resolve()
            if any(map(source.is_relative_to, folders)) or not _remove_stale_bytecode(loader.path):
                return loader.source_to_code(loader.get_data(loader.path), loader.path)
        return cached(loader, name)

    machinery.SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


def _remove_stale_bytecode(source: str) -> bool:
    """Deletes a .pyc that is not newer than its source. False if that could not be done."""
    try:
        bytecode = importlib.util.cache_from_source(source)
        if os.stat(bytecode).st_mtime_ns <= os.stat(source).st_ctime_ns:
            os.remove(bytecode)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def carry_context_into_threads() -> None:
    """Carries a run's context and trace into the threads that the agent starts, as Python does only for asyncio.

    It patches `Thread.start` and `ThreadPoolExecutor.submit`, so it is for the host's own process only.
    """
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_in_context(thread: Any) -> None:
        if running.get() is not None:
            thread.run = _in_context(thread.run)
        start(thread)

    def submit_in_context(pool: ThreadPoolExecutor, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A pool's threads outlive the run that started them, so each job brings its own context.
        return submit(pool, _in_context(function), *args, **kwargs)

    threading.Thread.start = start_in_context  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_in_context  # type: ignore[method-assign,assignment]


def _in_context(function: Callable[..., Any]) -> Callable[..., Any]:
    context, in_trace = running.get(), tracing.carried()

    def call(*args: Any, **kwargs: Any) -> Any:
        token = running.set(context)
        try:
            with in_trace():
                return function(*args, **kwargs)
        finally:
            running.reset(token)

    return call
