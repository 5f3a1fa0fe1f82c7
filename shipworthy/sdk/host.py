"""The process that hosts a Python agent, or a Python evaluator.

Its parent sends one line of settings over a socket and gets one line back: the agent's description, or why it did not
load. A further byte warns that the host is about to be stopped. When the socket closes, however the parent ended, the
host ends too.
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
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from shipworthy.errors import ShipworthyError
from shipworthy.sdk.agent import as_agent
from shipworthy.sdk.calls import answer
from shipworthy.sdk.evaluator import HostedEvaluator
from shipworthy.sdk.hints import jsonable
from shipworthy.sdk.loading import ignore_bytecode_in, load
from shipworthy.sdk.server import AgentServer, Respond
from shipworthy.sdk.threads import carry_context_into_threads

_PYDANTIC = ("pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection")


def main(descriptor: int) -> None:
    parent = socket.socket(fileno=descriptor)
    parent.set_inheritable(False)
    line = parent.makefile("rb").readline()
    if not line:
        return
    settings = json.loads(line)
    servers: list[AgentServer] = []
    threading.Thread(target=_end_with, args=(parent, servers), daemon=True).start()
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    _prepare(settings)
    try:
        respond, declared = _hosted(load(settings["reference"]), settings)
        server = AgentServer((settings["host"], settings["port"]), respond, settings["secret"], loop)
        reply = json.dumps({"port": server.server_address[1], "declared": declared}, default=jsonable)
    except BaseException as error:
        traceback.print_exc()
        parent.sendall(json.dumps({"error": _explain(error)}).encode() + b"\n")
        return
    servers.append(server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    parent.sendall(reply.encode() + b"\n")
    loop.run_forever()


def _hosted(found: Any, settings: dict[str, Any]) -> tuple[Respond, dict[str, Any]]:
    if "evaluator" in settings:
        evaluator = HostedEvaluator(found, settings)
        return evaluator.answer, evaluator.describe()
    agent = as_agent(found)
    return partial(answer, agent, settings["image"]), agent.describe()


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
    ignore_bytecode_in([Path(folder) for folder in settings["folders"]])
    carry_context_into_threads()
    sys.argv = [settings["reference"].rpartition(":")[0]]


class _Lender:
    """Lends our pydantic, and nothing else, to a project that has none and runs the same version of Python."""

    def __init__(self, folders: list[str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, self._folders) if name in _PYDANTIC else None


def _end_with(parent: socket.socket, servers: list[AgentServer]) -> None:
    """`servers` is empty while the agent loads."""
    with suppress(OSError):
        parent.recv(1)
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
