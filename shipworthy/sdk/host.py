"""The process that hosts a Python agent, or a Python evaluator.

Its parent sends one line of settings over a socket and gets one line back: the agent's description and modules, or why
it did not load. It then sends the image, and calls are answered from there on. An empty line warns that the host is
about to be stopped. When the socket closes, however the parent ended, the host ends too.
"""

from __future__ import annotations

import asyncio
import json
import logging
import os
import resource
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import IO, Any

from shipworthy.errors import ShipworthyError
from shipworthy.sdk import callers
from shipworthy.sdk.agent import as_agent
from shipworthy.sdk.calls import answer
from shipworthy.sdk.evaluator import HostedEvaluator
from shipworthy.sdk.hints import jsonable
from shipworthy.sdk.imports import imported_by, loaded_files
from shipworthy.sdk.loading import distrust_bytecode, load
from shipworthy.sdk.server import AgentServer, Respond
from shipworthy.sdk.threads import carry_context_into_threads
from shipworthy.sdk.tracing import mark_resource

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
    agent = as_agent(found)
    described = {"declared": agent.describe(), "modules": sorted(map(str, modules))}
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
        sys.meta_path.append(_Lender(settings["libraries"]))
    distrust_bytecode([Path(folder) for folder in settings["folders"]])
    carry_context_into_threads()
    callers.hosted = True
    mark_resource()
    sys.argv = [settings["reference"].rpartition(":")[0]]


class _Lender:
    """Lends our pydantic, and nothing else, to a project that has none and runs the same version of Python."""

    def __init__(self, folders: list[str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, self._folders) if name in _PYDANTIC else None


def _follow(parent: socket.socket, lines: IO[bytes], settings: dict[str, Any], servers: list[AgentServer]) -> None:
    """Does what the parent says, and ends with it. `servers` is empty while the agent loads."""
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
