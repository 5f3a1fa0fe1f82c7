"""A Python function as a `code` evaluator. This runs in the host, on the project's interpreter."""

from __future__ import annotations

import asyncio
import hashlib
import inspect
import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from shipworthy.errors import ShipworthyError
from shipworthy.sdk.calls import Wait, log
from shipworthy.sdk.hints import jsonable

GIVEN = ("input", "output", "expected", "metadata", "params", "run_id")


class HostedEvaluator:
    def __init__(self, function: Any, modules: set[Path], settings: dict[str, Any]) -> None:
        """Its image covers `modules` and not its whole folder: an edit to the agent must not change the evaluator."""
        if not callable(function):
            raise ShipworthyError("an evaluator is a function; name one after the colon.")
        self._function = function
        self._wanted = _parameters(function)
        files = modules | _matching(settings["evaluator"]["files"])
        # Its own module counts wherever that lies, even in a library.
        if own := getattr(inspect.getmodule(function), "__file__", None):
            files.add(Path(own).resolve())
        self._image = _hash(settings["reference"], files)

    def describe(self) -> dict[str, Any]:
        return {"image": self._image}

    def answer(self, request: dict[str, Any], wait: Wait) -> tuple[int, bytes]:
        try:
            result = self._function(**{name: request.get(name) for name in self._wanted})
            result = wait(result) if inspect.isawaitable(result) else result
            return 200, json.dumps({**_as_reply(result), "image": self._image}, default=jsonable).encode()
        except BaseException as error:
            if not isinstance(error, asyncio.CancelledError):
                log.exception("Scoring %s failed", request.get("run_id"))
            return 500, json.dumps({"error": f"{type(error).__name__}: {error}"}).encode()


def _parameters(function: Callable[..., Any]) -> Iterable[str]:
    parameters = inspect.signature(function).parameters
    for name, each in parameters.items():
        if (
            name not in GIVEN
            and each.default is each.empty
            and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        ):
            raise ShipworthyError(f"its parameter {name!r} is not one of {', '.join(GIVEN)}; rename it.")
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return [name for name in GIVEN if takes_all or name in parameters]


def _as_reply(result: Any) -> dict[str, Any]:
    """The server decides whether it is well formed."""
    # Through JSON first, so that a dataclass, a pydantic model or numpy's bool is plain.
    result = json.loads(json.dumps(result, default=jsonable))
    if result is None:
        raise TypeError("the function returned None; return True, False, or a dict of scores")
    if not isinstance(result, Mapping):
        return {"passed": result}
    return dict(result) if "passed" in result or list(result) == ["scores"] else {"scores": result}


def _matching(patterns: list[str]) -> set[Path]:
    found: set[Path] = set()
    for pattern in patterns:
        paths = {path.resolve() for path in Path.cwd().glob(os.path.relpath(pattern)) if path.is_file()}
        if not paths:
            raise ShipworthyError(f"no file matches {pattern!r}, which is among its `files`.")
        found |= paths
    return found


def _hash(reference: str, files: set[Path]) -> str:
    listing = sorted((path.name, hashlib.sha256(path.read_bytes()).hexdigest()) for path in files)
    return "sha256:" + hashlib.sha256(json.dumps([reference, listing]).encode()).hexdigest()
