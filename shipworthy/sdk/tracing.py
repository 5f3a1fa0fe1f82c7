"""The trace of one call to a hosted agent, which goes back in the reply's `spans`, and `@step`, which adds to it."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import json
import secrets
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar, overload

from shipworthy.errors import ShipworthyError
from shipworthy.sdk import env_secrets
from shipworthy.sdk.callers import call_headers
from shipworthy.sdk.context import Context, Hold

F = TypeVar("F", bound=Callable[..., Any])
Span = dict[str, Any]
"""In the form of the agent contract."""

KINDS = {"step": "CHAIN", "agent": "AGENT", "tool": "TOOL", "retriever": "RETRIEVER", "guardrail": "GUARDRAIL"}
MOST_SPANS = 5_000
# A trace that does not fit in its reply has its texts cut to the first of these lengths that makes it fit.
_SHORTER = (16_000, 2_000, 200)
# On the root of a trace that is not whole: "texts" were cut, or "spans" left out.
CUT = "shipworthy.cut"
# On the root of a trace in which calls of models or tools would have had spans.
INSTRUMENTED = "shipworthy.instrumented"
GIVEN_UP = "It had not ended when the call timed out or was cancelled."

# Whether this process makes spans at all. If so, a call that made none still has a trace: one that says just that.
enabled = False
# Whether an instrumentor has started, or a function is marked as a tool.
instrumented = False
# The trace that this code is part of, and the id of the span around it, where OpenTelemetry does not keep that.
_position: ContextVar[tuple[Trace, str] | None] = ContextVar("shipworthy_trace", default=None)
_open: dict[int, Trace] = {}


class Trace:
    def __init__(self, capability: str, given: Any) -> None:
        self.id, self._root_id = secrets.randbits(128), secrets.token_hex(8)
        self._capability, self._given, self._start = capability, given, time.time()
        self._own: list[Span] = []
        # OpenTelemetry's spans, which are read only when the call has ended.
        self._foreign: list[Any] = []
        self._overflowed = False

    @contextmanager
    def entered(self) -> Iterator[None]:
        token, _open[self.id] = _position.set((self, self._root_id)), self
        try:
            if otel := sys.modules.get("opentelemetry.trace"):
                with otel.use_span(self._remote_parent(otel)):
                    yield
            else:
                yield
        finally:
            del _open[self.id]
            _position.reset(token)

    def _remote_parent(self, otel: Any) -> Any:
        """Its trace state says that Shipworthy made this call, so the spans below never pass for production.

        They inherit that state, whichever provider or service makes them.
        """
        state = otel.TraceState([("shipworthy", call_headers().signature or "unsigned")])
        sampled = otel.TraceFlags(otel.TraceFlags.SAMPLED)
        return otel.NonRecordingSpan(otel.SpanContext(self.id, int(self._root_id, 16), True, sampled, state))

    def add(self, span: Any) -> None:
        """One of our own, or of OpenTelemetry's SDK."""
        if len(self._own) + len(self._foreign) + 1 >= MOST_SPANS:
            self._overflowed = True
        else:
            (self._own if isinstance(span, dict) else self._foreign).append(span)

    def encode(self, output: Callable[[], Any], error: BaseException | None, room: int) -> str:
        """The JSON of the reply's `spans`, in at most `room` characters."""
        if not (enabled or error or self._own or self._foreign):
            return "[]"
        return self._encode(output(), error, room, {})

    def encode_unfinished(self, room: int) -> str:
        """The same for a call that was given up, which may still be running."""
        return self._encode(None, None, room, {"error": GIVEN_UP})

    def _encode(self, output: Any, error: BaseException | None, room: int, ended: Span) -> str:
        """`ended` is added to each span that is still open."""
        root = _span(self._root_id, None, self._capability, self._start, _attributes("agent", self._given))
        root["attributes"] |= _as_value("output", output)
        if error is not None:
            root |= _failure(error)
        if self._overflowed:
            root["attributes"][CUT] = "spans"
        if instrumented:
            root["attributes"][INSTRUMENTED] = True
        spans = [root, *self._own, *(_from_otel(span, self._root_id) for span in self._foreign)]
        # A parent may have begun before this call, or not be recorded. The server would take it for a lost span.
        ids = {span["id"] for span in spans}
        spans[1:] = [span if span["parent"] in ids else span | {"parent": self._root_id} for span in spans[1:]]
        # A span may still be open, as that of a stream which was not read to its end.
        end = time.time()
        return _within([span if span["end"] else ended | span | {"end": end} for span in spans], room)


def collect(span: Any) -> None:
    """Give an OpenTelemetry span that has just started to the call that it is part of, if any."""
    position = _position.get()
    # Its trace id comes first: a thread that one call started may go on to work for another.
    if trace := _open.get(span.get_span_context().trace_id) or (position and _open.get(position[0].id)):
        trace.add(span)


def carried() -> Callable[[], AbstractContextManager[Any]]:
    """For work that is handed to another thread: what to enter there, so that its spans lie below the current one."""
    position, otel = _position.get(), sys.modules.get("opentelemetry.context")
    current = otel.get_current() if otel else None

    def enter() -> ExitStack:
        stack = ExitStack()
        stack.callback(_position.reset, _position.set(position))
        if otel:
            stack.callback(otel.detach, otel.attach(current))
        return stack

    return enter


def _span(id_: str, parent: str | None, name: str, start: float, attributes: dict[str, Any]) -> Span:
    return {"id": id_, "parent": parent, "name": name, "start": start, "end": None, "attributes": attributes}


def _from_otel(span: Any, root_id: str) -> Span:
    parent = f"{span.parent.span_id:016x}" if span.parent else root_id
    made = _span(f"{span.context.span_id:016x}", parent, span.name, span.start_time / 1e9, _copied(span.attributes))
    made["end"] = span.end_time and span.end_time / 1e9
    made["scope"] = span.instrumentation_scope and span.instrumentation_scope.name
    if span.status.status_code.name == "ERROR":
        made["error"] = span.status.description or ""
    if events := span.events:
        made["events"] = [
            {"name": each.name, "time": each.timestamp / 1e9, "attributes": _copied(each.attributes)} for each in events
        ]
    return made


def _copied(attributes: Any) -> dict[str, Any]:
    # A span that is still open may be written to by another thread.
    for _ in range(3):
        with suppress(RuntimeError, KeyError):
            return dict(attributes or {})
    return {}


def _within(spans: list[Span], room: int) -> str:
    text = env_secrets.hidden(json.dumps(spans, default=repr))
    # Texts are cut only once their secrets are hidden, since half of one would not be found.
    spans = spans if len(text) <= room else json.loads(text)
    for most in _SHORTER:
        if len(text) <= room:
            return text
        spans[0]["attributes"].setdefault(CUT, "texts")
        text = json.dumps([_shortened(span, most) for span in spans], default=repr)
    if len(text) > room:
        spans[0]["attributes"][CUT] = "spans"
        text = json.dumps([_shortened(spans[0], _SHORTER[-1])], default=repr)
    return text if len(text) <= room else "[]"


def _shortened(value: Any, most: int) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(each, most) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_shortened(each, most) for each in value[:most]]
    if not isinstance(value, str) or len(value) <= most:
        return value
    # The server finds the secrets in a JSON text by reading it, which it cannot do with half of one.
    start = "" if value.lstrip().startswith(("{", "[")) else value[:most]
    return f"{start}… [cut: {len(value):,} characters in all]"


def traceback_of(error: BaseException) -> str:
    """As Python prints it, from the first frame that is not the host's."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def _failure(error: BaseException) -> dict[str, Any]:
    thrown = {"type": type(error).__name__, "message": str(error), "stacktrace": traceback_of(error)}
    event = {"name": "exception", "time": time.time(), "attributes": {f"exception.{k}": v for k, v in thrown.items()}}
    return {"error": f"{type(error).__name__}: {error}", "events": [event]}


def _plain(value: Any) -> Any:
    """A `default` for `json.dumps` that uses nothing up: an iterator or a file stays as the function needs it."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("model_dump", "tolist"):
        if callable(getattr(type(value), method, None)):
            return getattr(value, method)()
    return list(value) if isinstance(value, (set, frozenset)) else repr(value)


def _as_json(value: Any) -> str:
    try:
        return json.dumps(value, default=_plain, skipkeys=True, ensure_ascii=False)
    except Exception:  # It holds itself, or one of its methods raised. That is no reason to fail the call.
        return json.dumps(f"<{type(value).__name__}>")


def _as_value(side: str, value: Any) -> dict[str, Any]:
    if value is None or isinstance(value, str):
        return {} if value is None else {f"{side}.value": value}
    return {f"{side}.value": _as_json(value), f"{side}.mime_type": "application/json"}


def _attributes(kind: str, given: Any) -> dict[str, Any]:
    return {"openinference.span.kind": KINDS[kind], **_as_value("input", given)}


def _result_attributes(kind: str, result: Any) -> dict[str, Any]:
    if kind == "retriever" and isinstance(result, (list, tuple)):
        found = json.loads(_as_json(result))
        if isinstance(found, list):
            return {"gen_ai.retrieval.documents": json.dumps([_as_document(each) for each in found])}
    return _as_value("output", result)


def _as_document(found: Any) -> dict[str, Any]:
    if not isinstance(found, dict):
        return {"content": found}
    text = next((name for name in ("content", "page_content", "text") if name in found), None)
    rest = {name: value for name, value in found.items() if name != text}
    return rest | {"content": found[text] if text else found}


def _arguments(function: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    try:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
    except (TypeError, ValueError):
        return {}
    return {name: value for name, value in given.items() if name not in ("self", "cls") and type(value) is not Context}


Describe = Callable[[dict[str, Any]], Any]


@contextmanager
def _recorded(name: str) -> Iterator[Describe | None]:
    """A span around the block, and the function that adds attributes to it. None if nobody would read it."""
    otel, position = sys.modules.get("opentelemetry.trace"), _position.get()
    if otel and (span := otel.get_tracer("shipworthy").start_span(name)).is_recording():
        with otel.use_span(span, end_on_exit=True):
            yield span.set_attributes
    elif position:
        with _own_span(name, *position) as attributes:
            yield attributes.update
    else:
        yield None


@contextmanager
def _own_span(name: str, trace: Trace, parent: str) -> Iterator[dict[str, Any]]:
    span: Span = _span(secrets.token_hex(8), parent, name, time.time(), {}) | {"scope": "shipworthy"}
    trace.add(span)
    token = _position.set((trace, span["id"]))
    try:
        yield span["attributes"]
    except BaseException as error:
        if not isinstance(error, Hold):
            span |= _failure(error)
        raise
    finally:
        span["end"] = time.time()
        _position.reset(token)


@contextmanager
def _step(name: str, kind: str, function: Any, args: Any, kwargs: Any) -> Iterator[Callable[[Any], Any]]:
    """Gives the function through which the result passes."""
    with _recorded(name) as describe:
        if describe:
            named = {"tool.name": name} if kind == "tool" else {}
            describe(_attributes(kind, _arguments(function, args, kwargs)) | named)

        def returned(result: Any) -> Any:
            if describe:
                describe(_result_attributes(kind, result))
            return result

        yield returned


@overload
def step(function: F, /) -> F: ...
@overload
def step(name: str | None = None, *, kind: str = "step") -> Callable[[F], F]: ...
def step(name: Any = None, *, kind: str = "step") -> Any:
    """Show each call of a sync or async function in the run's trace, with its arguments and its result or error.

    A `retriever` returns a list of documents. Outside a run, the span goes to OpenTelemetry if that is set up.
    """
    if callable(name):
        return step()(name)
    if kind not in KINDS:
        raise ShipworthyError(f"A step's kind is one of {', '.join(KINDS)}, not {kind!r}.")

    def wrap(function: Any) -> Any:
        global enabled, instrumented
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ShipworthyError(f"{function.__name__} cannot be a step: it must return its result, not yield it.")
        enabled, chosen = True, name or getattr(function, "__name__", "step")
        instrumented |= kind == "tool"

        def call(*args: Any, **kwargs: Any) -> Any:
            with _step(chosen, kind, function, args, kwargs) as returned:
                return returned(function(*args, **kwargs))

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with _step(chosen, kind, function, args, kwargs) as returned:
                return returned(await function(*args, **kwargs))

        return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)

    return wrap
