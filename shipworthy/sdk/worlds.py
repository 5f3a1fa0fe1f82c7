"""Hosts a world: a class whose public methods are tools, and whose public attributes are its state.

For each attempt of each run the server asks to `open` one from a starting state, to `call` its tools, and to `close`
it. Each is made from a copy of the class's module that is run afresh, so that no two share a class attribute, a default
argument or a variable of that module.
"""

from __future__ import annotations

import contextvars
import inspect
import json
import logging
import secrets
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from shipworthy.errors import ShipworthyError, ToolError
from shipworthy.sdk import env_secrets
from shipworthy.sdk.calls import Wait, error_reply, failure_of, image_of
from shipworthy.sdk.outputs import jsonable
from shipworthy.sdk.signature import Hint, resolve_hint

log = logging.getLogger("shipworthy")
# A world whose run was cancelled, or whose worker died, is never closed. No agent may take this long over a reply.
ABANDONED_SECONDS = 2 * 3600


def _public_names(cls: type) -> list[str]:
    """Those of the class and its bases, without what every pydantic model has."""
    bases = cls.__mro__[::-1]
    common = {name for base in bases if base.__module__.startswith("pydantic.") for name in vars(base)}
    names = dict.fromkeys(name for base in bases for name in vars(base))
    return [name for name in names if not name.startswith("_") and name not in common]


def _arguments_for(function: Callable[..., Any], given: Any) -> dict[str, Any]:
    """JSON fields as the types that the function declares. Raises ValueError if they do not fit."""
    if not isinstance(given, dict):
        raise ValueError("they must be a JSON object")
    signature, arguments = inspect.signature(function), dict(given)
    try:
        signature.bind(**given)
    except TypeError as problem:
        raise ValueError(f"{problem}; it takes {', '.join(signature.parameters) or 'nothing'}") from None
    for name in given.keys() & signature.parameters.keys():
        try:
            arguments[name] = Hint(resolve_hint(signature.parameters[name].annotation, function)).checked(given[name])
        except ValueError as problem:
            raise ValueError(f"{name}: {problem}") from None
    return arguments


class _Copy:
    """One attempt's world. All its code that is not async runs on one thread, as sqlite3 needs."""

    def __init__(self, original: ModuleType) -> None:
        self._thread = ThreadPoolExecutor(1)
        # Dataclasses and pydantic look a class's module up by its name, so the copy needs one of its own.
        self._module = ModuleType(f"{original.__name__}_{secrets.token_hex(8)}")
        self._module.__file__, self._module.__package__ = original.__file__, original.__package__
        sys.modules[self._module.__name__] = self._module
        self._world: Any = None
        self.used_at = time.monotonic()

    def do(self, work: Callable[..., Any], *arguments: Any) -> Any:
        self.used_at = time.monotonic()
        return self._thread.submit(contextvars.copy_context().run, work, *arguments).result()

    def open(self, code: Any, class_name: str, state: dict[str, Any]) -> dict[str, Any]:
        exec(code, vars(self._module))
        cls: Any = reduce(getattr, class_name.split("."), self._module)
        try:
            arguments = _arguments_for(cls, state)
        except ValueError as problem:
            raise ShipworthyError(f"The starting state does not fit {class_name}(): {problem}.") from None
        self._world = cls(**arguments)
        return self.state()

    def call(self, name: str, given: Any, wait: Wait) -> dict[str, Any]:
        tool = getattr(self._world, name)
        try:
            arguments = _arguments_for(tool, given)
        except ValueError as problem:
            return {"error": f"The arguments do not fit {name}: {problem}."}
        try:
            result = tool(**arguments)
            return {"result": _plain(wait(result) if inspect.isawaitable(result) else result)}
        except ToolError as error:
            return {"error": env_secrets.hidden(str(error))}

    def state(self) -> dict[str, Any]:
        own = [name for name in getattr(self._world, "__dict__", ()) if not name.startswith("_")]
        values = {name: getattr(self._world, name) for name in own + _public_names(type(self._world))}
        state = {}
        for name, value in values.items():
            try:
                state.update({} if callable(value) else {name: _plain(value)})
            except (TypeError, ValueError) as problem:
                advice = "Start its name with an underscore to leave it out of the state"
                raise ShipworthyError(f"Its attribute {name} is not JSON: {problem}. {advice}.") from None
        return state

    def drop(self) -> None:
        sys.modules.pop(self._module.__name__, None)
        self._thread.shutdown(wait=False)


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value, default=jsonable, allow_nan=False))


class HostedWorld:
    def __init__(self, cls: Any, modules: set[Path], settings: dict[str, Any]) -> None:
        if not inspect.isclass(cls) or "<locals>" in cls.__qualname__:
            raise ShipworthyError("a world is a class at the top of its file; name one after the colon.")
        self._tools = [name for name in _public_names(cls) if inspect.isroutine(getattr(cls, name))]
        if not self._tools:
            raise ShipworthyError("a world's public methods are its tools, and this class has none.")
        self._module, self._class_name = sys.modules[cls.__module__], cls.__qualname__
        # Read once, so that an edit cannot change what runs under this image.
        path = Path(inspect.getfile(cls))
        self._code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
        self._name = settings["reference"]
        self._image = image_of(cls, self._name, modules, settings["world"]["files"])
        self._open: dict[str, _Copy] = {}

    def describe(self) -> dict[str, Any]:
        return {"name": self._name, "image": self._image, "tools": self._tools}

    def answer(self, request: dict[str, Any], wait: Wait) -> tuple[int, bytes]:
        if request.get("do") != "open" and request.get("world") not in self._open:
            return error_reply(404, "This host does not have the run's world. The one that had it has stopped.")
        try:
            return 200, json.dumps({"output": self._do(request, wait), "image": self._image}).encode()
        except BaseException as error:
            log.exception("The world of %s failed", request.get("world"))
            return 500, json.dumps(failure_of(error)).encode()

    def _do(self, request: dict[str, Any], wait: Wait) -> Any:
        key = request["world"]
        if request["do"] == "open":
            return self._make(key, request["state"])
        copy = self._open[key]
        if request["do"] == "call" and request["name"] in self._tools:
            return copy.do(copy.call, request["name"], request["arguments"], wait)
        if request["do"] == "call":
            raise ShipworthyError(f"It has no tool {request['name']}.")
        try:
            return copy.do(copy.state)
        finally:
            self._drop(key)

    def _make(self, key: str, state: dict[str, Any]) -> Any:
        for other, copy in list(self._open.items()):
            if time.monotonic() - copy.used_at > ABANDONED_SECONDS:
                self._drop(other)
        copy = self._open[key] = _Copy(self._module)
        try:
            return copy.do(copy.open, self._code, self._class_name, state)
        except BaseException:
            self._drop(key)
            raise

    def _drop(self, key: str) -> None:
        if copy := self._open.pop(key, None):
            copy.drop()
