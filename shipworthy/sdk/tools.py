"""Tools that ask the run's gateway first. Under test they are answered there, and the real function never runs."""

from __future__ import annotations

import asyncio
import copy
import functools
import http.client
import inspect
import json
import time
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing, suppress
from typing import Any, TypeVar, overload

from shipworthy.errors import ShipworthyError, ToolError
from shipworthy.proxy import Connection, proxy_for
from shipworthy.sdk import context as contexts
from shipworthy.sdk import env_secrets
from shipworthy.sdk.callers import call_headers, follow_requests, known_headers, serving_is_required
from shipworthy.sdk.context import Context, Hold
from shipworthy.sdk.outputs import jsonable
from shipworthy.sdk.signature import Hint

F = TypeVar("F", bound=Callable[..., Any])
# Where tool objects, such as LangChain's, keep their functions.
_FUNCTION_FIELDS = ("func", "coroutine")
_declared: dict[str, dict[str, Any]] = {}
GATEWAY_TIMEOUT = 60
_RETRY_DELAYS = (0.2, 0.5, 1, 2, 4)


def declared_tools() -> list[dict[str, Any]]:
    """Every tool that this process has wrapped, as an agent version lists them."""
    return list(_declared.values())


def _parameters(function: Any) -> dict[str, Any]:
    """Only the names, which is what Builder needs in order to write checks."""
    named = inspect.signature(function).parameters.values()
    given = (each.name for each in named if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    return {"type": "object", "properties": {name: {} for name in given if name != "self"}}


def _refuse_under_test(name: str) -> None:
    """Raises if the current request is a test. It guards endpoints that skip `serving`, and so have no gateway."""
    if known_headers.get() is None and serving_is_required():
        raise ShipworthyError(
            f"The tool {name} was not run: SHIPWORTHY_REQUIRE_SERVING is set, so it must be called "
            "inside `with shipworthy.serving(body, headers):`."
        )
    mode = call_headers().mode
    if mode in ("simulated", "replay") or (mode == "dataset" and not _declared.get(name, {}).get("read_only")):
        raise ShipworthyError(
            f"The tool {name} was called under test, and was not run. "
            "Handle the request inside `with shipworthy.serving(body, headers):`, so that the gateway answers it."
        )


def _context_for(name: str) -> Context | None:
    """The run that a call belongs to, or None if the tool should simply run."""
    context = contexts.running.get()
    if context is None and contexts.under_test:
        problem = f"The tool {name} was called from outside any run while a test was in progress, and was not run."
        for each in list(contexts.under_test.values()):
            each.broken = f"{problem} Start its thread from the capability, or pass on contextvars.copy_context()."
        raise ShipworthyError(problem)
    if context is None or (context.eval is None and context.gateway is None):
        _refuse_under_test(name)
        return None
    if context.eval is None and context.finished:
        return None
    return context


def _is_no_argument(name: str, value: Any) -> bool:
    return name == "self" or isinstance(value, Context) or (name == "cls" and isinstance(value, type))


class _Call:
    """One call of a tool within a run."""

    def __init__(self, context: Context, name: str, function: Any, args: Any, kwargs: Any) -> None:
        self._context, self._name, self._function = context, name, function
        self.bound = inspect.signature(function).bind(*args, **kwargs)
        parameters = self.bound.signature.parameters.values()
        self._rest = next((each.name for each in parameters if each.kind is each.VAR_KEYWORD), "")
        self._answer: dict[str, Any] = {}

    def _arguments(self) -> dict[str, Any]:
        given = dict(self.bound.arguments)
        given.update(given.pop(self._rest, {}))
        return {key: value for key, value in given.items() if not _is_no_argument(key, value)}

    def may_run(self) -> bool:
        request: dict[str, Any] = {"name": self._name, "arguments": self._arguments()}
        if _declared.get(self._name, {}).get("requires_approval"):
            request["requires_approval"] = True
        answer = self._answer = _ask_gateway(self._context, "/tools", request)
        if answer.get("hold"):
            raise Hold(**answer["hold"])
        if answer.get("error") is not None:
            raise ToolError(answer["error"])
        if "arguments" in answer:
            self._take_edit(answer["arguments"])
        return answer.get("run") is True

    def _take_edit(self, edited: dict[str, Any]) -> None:
        asked, named = self._arguments(), self.bound.signature.parameters
        kept = {key: value for key, value in self.bound.arguments.items() if key not in asked and key != self._rest}
        given = {key: self._typed(key, value) for key, value in edited.items() if key in named}
        rest = {key: value for key, value in edited.items() if key not in named}
        self.bound.arguments = typing.cast(Any, kept | given | ({self._rest: rest} if self._rest else {}))

    def result(self) -> Any:
        return self._typed("return", self._answer.get("result"))

    def _typed(self, field: str, value: Any) -> Any:
        """JSON as the type that the function declares. A recording holds only text, even where a dict was returned."""
        with suppress(NameError, TypeError, ValueError, ShipworthyError):
            hint = typing.get_type_hints(self._function).get(field, Any)
            if hint is Any or str in (hint, *(typing.get_args(hint) if _is_union(hint) else ())):
                return value
            if isinstance(value, str):
                with suppress(ValueError):
                    value = json.loads(value)
            return Hint(hint).parse(value)
        return value

    def report(self, **outcome: Any) -> None:
        _ask_gateway(self._context, f"/tools/{self._answer['call']}/result", outcome, repeatable=True)


def _is_union(hint: Any) -> bool:
    return typing.get_origin(hint) in (typing.Union, type(int | None))


def _sync(function: Any, name: str) -> Any:
    def through_gateway(*args: Any, **kwargs: Any) -> Any:
        if (context := _context_for(name)) is None:
            return function(*args, **kwargs)
        call = _Call(context, name, function, args, kwargs)
        if not call.may_run():
            return call.result()
        try:
            result = function(*call.bound.args, **call.bound.kwargs)
        except Exception as error:
            call.report(error=env_secrets.described(error))
            raise
        call.report(result=result)
        return result

    return through_gateway


def _async(function: Any, name: str) -> Any:
    async def through_gateway(*args: Any, **kwargs: Any) -> Any:
        if (context := _context_for(name)) is None:
            return await function(*args, **kwargs)
        call = _Call(context, name, function, args, kwargs)
        if not await asyncio.to_thread(call.may_run):
            return call.result()
        try:
            result = await function(*call.bound.args, **call.bound.kwargs)
        except Exception as error:
            await asyncio.to_thread(call.report, error=env_secrets.described(error))
            raise
        await asyncio.to_thread(call.report, result=result)
        return result

    return through_gateway


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(name: str | None = None, *, read_only: bool = False, requires_approval: bool = False) -> Callable[[F], F]: ...
def tool(name: Any = None, *, read_only: bool = False, requires_approval: bool = False) -> Any:
    """Send a sync or async function's calls through the gateway. Outside a run it stays an ordinary function."""
    if callable(name):
        return tool()(name)

    def wrap(function: Any) -> Any:
        if hasattr(function, "_shipworthy_tool"):
            return function
        chosen = name or getattr(function, "__name__", None)
        if (
            not chosen
            or chosen == "<lambda>"
            or inspect.isgeneratorfunction(function)
            or inspect.isasyncgenfunction(function)
        ):
            raise ShipworthyError(f"{function!r} cannot be a tool: it needs a name, and must return its result.")
        about = {"name": chosen, "description": inspect.getdoc(function), "parameters": _parameters(function)}
        _declared[chosen] = {**about, "read_only": read_only, "requires_approval": requires_approval}
        follow_requests()
        kind = _async if inspect.iscoroutinefunction(function) else _sync
        wrapped: Any = functools.wraps(function)(kind(function, chosen))
        wrapped._shipworthy_tool = chosen
        return wrapped

    return wrap


def wrap_tools(
    tools: Iterable[Any] | Mapping[str, Any],
    *,
    read_only: Collection[str] = (),
    requires_approval: Collection[str] = (),
) -> Any:
    """`tool` for a whole list or dict of functions, or of objects that keep theirs in `func` or `coroutine`."""

    def wrap(each: Any, name: str | None = None) -> Any:
        name = name or getattr(each, "name", None) or getattr(each, "__name__", None)
        decorate = tool(name, read_only=name in read_only, requires_approval=name in requires_approval)
        if fields := [field for field in _FUNCTION_FIELDS if callable(getattr(each, field, None))]:
            if isinstance(each, functools.partial):
                return decorate(each)
            each = copy.copy(each)
            for field in fields:
                setattr(each, field, decorate(getattr(each, field)))
            return each
        if not inspect.isroutine(each):
            # Passing it on unwrapped would let it run for real under test.
            raise ShipworthyError(f"Cannot wrap a {type(each).__name__}; put @shipworthy.tool on its function instead.")
        return decorate(each)

    if isinstance(tools, Mapping):
        return {name: wrap(each, name) for name, each in tools.items()}
    return [wrap(each) for each in tools]


class _Retryable(Exception):
    """A failure after which the request can be sent again."""


def _plain(value: Any) -> Any:
    try:
        return jsonable(value)
    except (ImportError, ValueError):
        return repr(value)


def _encode(body: dict[str, Any]) -> bytes:
    # The gateway takes only strict JSON, and a tool that has run must get its result on record.
    loose = json.dumps(body, default=_plain, skipkeys=True)
    return json.dumps(json.loads(loose, parse_constant=lambda _: None)).encode()


def _ask_gateway(context: Context, route: str, body: dict[str, Any], *, repeatable: bool = False) -> dict[str, Any]:
    """Posts to the run's gateway. A failure fails the run even if the agent catches it, as a call went unrecorded."""
    try:
        return post_to_gateway(context.gateway or {}, route, _encode(body), repeatable=repeatable)
    except ShipworthyError as problem:
        context.broken = f"A tool call did not get through to the run's gateway: {problem}"
        raise ShipworthyError(context.broken) from None


def post_to_gateway(gateway: dict[str, Any], route: str, content: bytes, *, repeatable: bool = True) -> dict[str, Any]:
    """Tries for a few seconds. A request that is not `repeatable` is sent again only if it never arrived."""
    delays = iter(_RETRY_DELAYS)
    while True:
        try:
            return _send(gateway, route, content, repeatable)
        except _Retryable as problem:
            if (delay := next(delays, None)) is None:
                raise ShipworthyError(str(problem)) from None
        time.sleep(delay)


def _send(gateway: dict[str, Any], route: str, content: bytes, repeatable: bool) -> dict[str, Any]:
    if not gateway.get("url"):
        raise ShipworthyError("the request names no gateway.")
    headers = {"Authorization": f"Bearer {gateway.get('token')}", "Content-Type": "application/json"}
    sent = False
    try:
        with closing(Connection(gateway["url"], proxy_for(gateway["url"]), GATEWAY_TIMEOUT)) as connection:
            connection.connect()
            sent = True
            response = connection.send("POST", route, content, headers)
            reply = response.read()
        if response.status == 200:
            return dict(json.loads(reply))
    except (OSError, http.client.HTTPException, ValueError, TypeError) as error:
        raise (_Retryable if repeatable or not sent else ShipworthyError)(f"{error}.") from None
    problem = f"it answered {response.status}: {reply[:300].decode(errors='replace')}"
    raise (_Retryable if response.status == 503 else ShipworthyError)(problem)
