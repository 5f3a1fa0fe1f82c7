"""Answers one call to a hosted agent or `code` evaluator: from the request's JSON to the reply's status and body."""

from __future__ import annotations

import asyncio
import functools
import hashlib
import inspect
import json
import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from shipworthy.errors import ShipworthyError
from shipworthy.sdk import env_secrets, tracing
from shipworthy.sdk.agent import Agent
from shipworthy.sdk.context import Context, Hold, entered
from shipworthy.sdk.outputs import Stream, jsonable
from shipworthy.sdk.tools import post_to_gateway

log = logging.getLogger("shipworthy")
Wait = Callable[[Awaitable[Any]], Any]
MAX_REPLY_BYTES = 10 * 2**20
# What the server is to do if the caller of the current request hangs up.
on_hang_up: ContextVar[list[Callable[[], None]]] = ContextVar("shipworthy_hang_up")
# An evaluator gets these only if it names them, since a run that lacks one is then not scored.
STEPS = ("tool_calls", "transcript", "trace", "state")
GIVEN = ("input", "output", "expected", "metadata", "params", "run_id", *STEPS)
GIVEN_TO_METRIC = ("runs", "params")


def answer(agent: Agent, image: str, request: dict[str, Any], wait: Wait) -> tuple[int, bytes]:
    """The status and body of the reply. It blocks; `wait` runs an async capability on the event loop."""
    name = request.get("capability")
    if name not in agent.capabilities:
        return error_reply(404, f"This agent has no capability {name!r}; it has {', '.join(agent.capabilities)}.")
    context, trace = agent.context(request), tracing.Trace(name, request.get("input"))
    if tracing.enabled and context.gateway:
        on_hang_up.get([]).append(functools.partial(_send_unfinished, trace, context.gateway))
    try:
        with trace.entered(), entered(context):
            result = _result(agent, request, context, wait)
        return 200, _encode(result, image, context, trace)
    except BaseException as error:  # An agent that calls sys.exit() fails its own run, and no other.
        if not isinstance(error, asyncio.CancelledError):
            log.exception("Run %s failed", context.run_id)
        return 500, _encode(failure_of(error), image, context, trace, error)


def failure_of(error: BaseException) -> dict[str, str]:
    return {
        "error": env_secrets.described(error),
        "traceback": env_secrets.hidden(tracing.traceback_of(error))[-100_000:],
    }


def _send_unfinished(trace: tracing.Trace, gateway: dict[str, Any]) -> None:
    """Nobody will read this call's reply, so its spans go to the gateway."""
    try:
        post_to_gateway(gateway, "/spans", f'{{"spans": {trace.encode_unfinished(MAX_REPLY_BYTES)}}}'.encode())
    except ShipworthyError as problem:
        log.warning("The trace of a call that was given up could not be sent: %s", problem)


def error_reply(status: int, message: str) -> tuple[int, bytes]:
    return status, json.dumps({"error": message}).encode()


def _result(agent: Agent, request: dict[str, Any], context: Context, wait: Wait) -> dict[str, Any]:
    capability = agent.capabilities[request["capability"]]
    positional, keywords = capability.signature.bind(request.get("input"), context)
    stream = Stream()
    try:
        output = capability.function(*positional, **keywords)
        output = stream.whole(wait(output) if inspect.isawaitable(output) else output, wait)
    except Hold as hold:
        output = hold
    if isinstance(output, Hold):
        return {"hold": {"key": output.key, "question": output.question, "item": output.item}}
    if stream.time_to_first_token is None:
        return {"output": output}
    return {"output": output, "time_to_first_token": stream.time_to_first_token}


def _encode(
    result: dict[str, Any], image: str, context: Context, trace: tracing.Trace, error: BaseException | None = None
) -> bytes:
    reply = {**result, "image": image, "read": context.config.keys_read()}
    if context.usage:  # Left out, it means "unknown"; an empty list would claim that the run was free.
        reply["usage"] = context.usage
    text = json.dumps(reply, default=jsonable)
    # Read back from the text, since encoding may have used up an iterator in the output.
    spans = trace.encode(lambda: json.loads(text).get("output"), error, MAX_REPLY_BYTES - len(text) - 100)
    return (text if spans == "[]" else f'{text[:-1]}, "spans": {spans}}}').encode()


class HostedEvaluator:
    def __init__(self, function: Any, modules: set[Path], settings: dict[str, Any]) -> None:
        """A function as an evaluator. Its image covers only `modules`, so editing the agent keeps it."""
        if not callable(function):
            raise ShipworthyError("an evaluator is a function; name one after the colon.")
        self._function = function
        self._is_metric = settings["evaluator"]["kind"] == "metric"
        self._wanted = _parameters(function, GIVEN_TO_METRIC if self._is_metric else GIVEN)
        self._image = image_of(function, settings["reference"], modules, settings["evaluator"]["files"])

    def describe(self) -> dict[str, Any]:
        reads = [name for name in self._wanted if name in STEPS]
        return {"image": self._image, **({"reads": reads} if reads else {})}

    def answer(self, request: dict[str, Any], wait: Wait) -> tuple[int, bytes]:
        def call(**replaced: Any) -> Any:
            result = self._function(**{name: (request | replaced).get(name) for name in self._wanted})
            return wait(result) if inspect.isawaitable(result) else result

        try:
            reply = _measured(call, request["runs"], request["seconds"]) if self._is_metric else _as_reply(call())
            return 200, json.dumps({**reply, "image": self._image}, default=jsonable).encode()
        except BaseException as error:
            if not isinstance(error, asyncio.CancelledError):
                log.exception("Scoring %s failed", request.get("run_id"))
            return 500, json.dumps({"error": env_secrets.described(error)}).encode()


def _measured(call: Callable[..., Any], runs: list[dict[str, Any]], seconds: float) -> dict[str, Any]:
    """A metric of all runs, and of as many of their resamples as there is time for."""
    weights, deadline = [run.pop("weights") for run in runs], time.monotonic() + seconds
    metrics, draws = _finite(call(runs=list(runs))), list[Any]()
    for counts in zip(*weights, strict=True):
        if time.monotonic() > deadline:
            break
        try:
            draws.append(
                _finite(call(runs=[run for run, count in zip(runs, counts, strict=True) for _ in range(int(count))]))
            )
        except Exception:
            # A resample may lack a whole class, which the function need not be ready for.
            draws.append(None)
    return {"metrics": metrics, "draws": draws}


def _finite(result: Any) -> Any:
    """As plain JSON, with NaN and Infinity as text, so that one such figure does not spoil the reply."""
    return json.loads(json.dumps(result, default=jsonable), parse_constant=str)


def _parameters(function: Callable[..., Any], given: tuple[str, ...]) -> Iterable[str]:
    parameters = inspect.signature(function).parameters
    for name, each in parameters.items():
        if (
            name not in given
            and each.default is each.empty
            and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        ):
            raise ShipworthyError(f"its parameter {name!r} is not one of {', '.join(given)}; rename it.")
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return [name for name in given if name in parameters or (takes_all and name not in STEPS)]


def _as_reply(result: Any) -> dict[str, Any]:
    """What the function returned, as the reply of a `code` evaluator. The server validates it."""
    # Through JSON first, so that a dataclass, a pydantic model or numpy's bool is plain.
    result = json.loads(json.dumps(result, default=jsonable))
    if result is None:
        raise TypeError("the function returned None; return True, False, a number, or a dict of scores")
    if not isinstance(result, Mapping):
        return {"value" if type(result) in (int, float) else "passed": result}
    # `{"value": True}` and `{"label": False}` are scores of those names.
    is_number_or_label = result.keys() <= {"value", "label", "reason"} and result.keys() & {"value", "label"}
    is_one = "passed" in result or (
        is_number_or_label and not any(isinstance(each, bool | dict) for each in result.values())
    )
    return dict(result) if is_one or list(result) == ["scores"] else {"scores": result}


def _matching(patterns: list[str]) -> set[Path]:
    found: set[Path] = set()
    for pattern in patterns:
        paths = {path.resolve() for path in Path.cwd().glob(os.path.relpath(pattern)) if path.is_file()}
        if not paths:
            raise ShipworthyError(f"no file matches {pattern!r}, which is among its `files`.")
        found |= paths
    return found


def image_of(code: Any, reference: str, modules: set[Path], patterns: list[str]) -> str:
    """The hash of an evaluator or a world: of its modules, and of the data files that match `patterns`."""
    files = modules | _matching(patterns)
    # Its own module counts wherever that lies, even in a library.
    if own := getattr(inspect.getmodule(code), "__file__", None):
        files.add(Path(own).resolve())
    listing = sorted((path.name, hashlib.sha256(path.read_bytes()).hexdigest()) for path in files)
    return "sha256:" + hashlib.sha256(json.dumps([reference, listing]).encode()).hexdigest()


def flag_resource() -> None:
    """Flags all of this process's spans as a hosted agent's, so unsigned ones never pass for production."""
    given = os.environ.get("OTEL_RESOURCE_ATTRIBUTES")
    os.environ["OTEL_RESOURCE_ATTRIBUTES"] = ",".join(filter(None, (given, "shipworthy.hosted=true")))
