"""One call of the agent contract, whatever carried it here."""

from __future__ import annotations

import asyncio
import inspect
import json
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from shipworthy.sdk.agent import Agent
from shipworthy.sdk.context import Context, Hold, entered
from shipworthy.sdk.hints import jsonable
from shipworthy.sdk.tracing import marked_as_ours

log = logging.getLogger("shipworthy")

Wait = Callable[[Awaitable[Any]], Any]


def answer(agent: Agent, image: str, request: dict[str, Any], wait: Wait) -> tuple[int, bytes]:
    """The status and body of the reply. It blocks; `wait` sees an async capability through on the event loop."""
    name = request.get("capability")
    if name not in agent.capabilities:
        return refusal(404, f"This agent has no capability {name!r}; it has {', '.join(agent.capabilities)}.")
    context = agent.context(request)
    try:
        with marked_as_ours(), entered(context):
            return 200, _encode(_result(agent, request, context, wait), image, context)
    except BaseException as error:  # An agent that calls sys.exit() fails its own run, and no other.
        if not isinstance(error, asyncio.CancelledError):
            log.exception("Run %s failed", context.run_id)
        return 500, _encode({"error": f"{type(error).__name__}: {error}"}, image, context)


def refusal(status: int, message: str) -> tuple[int, bytes]:
    return status, json.dumps({"error": message}).encode()


def _result(agent: Agent, request: dict[str, Any], context: Context, wait: Wait) -> dict[str, Any]:
    capability = agent.capabilities[request["capability"]]
    positional, keywords = capability.signature.bind(request.get("input"), context)
    try:
        output = capability.function(*positional, **keywords)
        if inspect.isasyncgen(output) or inspect.isgenerator(output):
            raise TypeError("a capability must return its whole answer, not yield it")
        if inspect.isawaitable(output):
            output = wait(output)
    except Hold as hold:
        output = hold
    if isinstance(output, Hold):
        return {"hold": {"key": output.key, "question": output.question, "item": output.item}}
    return {"output": output}


def _encode(result: dict[str, Any], image: str, context: Context) -> bytes:
    reply = {**result, "image": image, "read": context.config.keys_read()}
    if context.usage:  # Left out, it means "unknown"; an empty list would claim that the run was free.
        reply["usage"] = context.usage
    return json.dumps(reply, default=jsonable).encode()
