"""Reports the runs that an agent makes in production. Nothing here may slow or break the agent."""

from __future__ import annotations

import atexit
import dataclasses
import functools
import inspect
import json
import logging
import os
import sys
import threading
import time
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import Any, TypeVar, cast

from shipworthy.client import Client
from shipworthy.errors import ApiError, ShipworthyError
from shipworthy.home import default_url
from shipworthy.sdk import callers
from shipworthy.sdk.agent import DEFAULT_CAPABILITY
from shipworthy.sdk.context import Context, Served, reported_run, reported_usage, running, served_last
from shipworthy.sdk.outputs import jsonable

F = TypeVar("F", bound=Callable[..., Any])
log = logging.getLogger("shipworthy")
MOST_RUNS, MOST_BYTES = 10_000, 64 * 2**20
BATCH_RUNS, BATCH_BYTES = 500, 4 * 2**20
# Runs that end within this many seconds share a request.
LINGER = 0.5
LONGEST_BACKOFF = 30
TIMEOUT = 30
AT_EXIT = 5
WARN_EVERY = 60
_finalized: set[int] = set()


def _plain(value: Any) -> Any:
    # Not `jsonable` for everything: that would use up a generator or a stream which the agent has yet to read.
    if dataclasses.is_dataclass(value) or hasattr(value, "tolist"):
        return jsonable(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()
    return list(value) if isinstance(value, (set, frozenset)) else str(value)


def _snapshot(value: Any) -> Any:
    """A copy as JSON, since the agent may change the value afterwards."""
    try:
        return json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None)
    except Exception:
        return f"<{type(value).__name__} that is not JSON>"


def _is_the_platforms() -> bool:
    """Whether Shipworthy made this call. Only the SDK's host can be sure; elsewhere the server decides."""
    # Also once the call has ended: work that it left behind is no production run either.
    return callers.hosted and (running.get() is not None or callers.known_headers.get() is not None)


def _claims() -> dict[str, str]:
    """The signature and run id by which the server can tell its own call. Anyone can send them, so they are cut."""
    context = running.get()
    claims = {"signature": callers.call_headers().signature, "context_run_id": context and context.run_id}
    return {name: value[:200] for name, value in claims.items() if value and isinstance(value, str)}


def _labels(run: Served, before: Served | None, stated: int | None) -> dict[str, Any]:
    """A run has the version that `LiveConfig` gave during it, or else just before it for the same user and session."""
    labels: dict[str, Any] = {"session": run.session} | ({} if run.user is None else {"user": run.user})
    served = run
    if run.release is None and before is not None and before.agent == run.agent:
        is_same = before.user in (None, run.user) and before.session in (None, run.session)
        served = before if is_same else run
    if served.release and (served.in_rollout or stated is None):
        labels["version"] = served.release["version"]
    return labels


class Run:
    """A run that is being reported. Set `output` before its block ends. Feedback names it by its `id`."""

    def __init__(self, run_id: Any = None) -> None:
        self.id = uuid.uuid4().hex if run_id is None else str(run_id)
        self.output: Any = None
        self.usage: list[dict[str, Any]] = []
        self.tool_calls: list[dict[str, Any]] = []
        self.holds: list[dict[str, Any]] = []

    def tool_call(self, name: str, arguments: Any, result: Any = None, error: str | None = None) -> None:
        answer = {"result": _snapshot(result)} if error is None else {"error": str(error)}
        self.tool_calls.append({"name": name, "arguments": _snapshot(arguments), **answer})

    def hold(self, key: str, question: str, item: Any = None, *, decision: str) -> None:
        """A question that your own app put to a person. `decision` is approve, reject or edit."""
        self.holds.append({"key": key, "question": question, "item": _snapshot(item), "decision": decision})


class Reporter:
    """`url` and `token` default to SHIPWORTHY_URL and SHIPWORTHY_TOKEN, or else to the local server."""

    def __init__(
        self, agent: str, *, version: int | None = None, url: str | None = None, token: str | None = None
    ) -> None:
        self._agent: dict[str, Any] = {"agent": agent, "version": version}
        self._sender, self._feedback = Sender(url, token, "runs"), Sender(url, token, "feedback")
        callers.follow_requests()

    @property
    def dropped(self) -> int:
        """How many runs and pieces of feedback were given up: the queue was full, or the server refused them."""
        return self._sender.dropped + self._feedback.dropped

    def flush(self, timeout: float = 5) -> bool:
        """Wait for the queue to empty, and say whether it did."""
        return _flush([self._sender, self._feedback], timeout)

    def feedback(
        self,
        run_id: Any,
        name: str = "feedback",
        *,
        passed: bool | None = None,
        value: float | None = None,
        label: str | None = None,
        comment: str | None = None,
        user: Any = None,
    ) -> None:
        """Report what an end user said of a run, which may be reported later, or by another process.

        `run_id` is the `id` of a reported run, a trace id, or Shipworthy's id of any production run.
        """
        if _is_the_platforms():
            return
        said = {"name": name, "passed": passed, "value": value, "label": label, "reason": comment}
        about = {"run": str(run_id), "agent": self._agent["agent"], "user": None if user is None else str(user)}
        try:
            self._feedback.put(json.dumps(about | said, default=_plain).encode())
        except Exception as problem:
            self._feedback.drop(1, repr(problem))

    @contextmanager
    def run(
        self,
        given: Any,
        /,
        *,
        capability: str = DEFAULT_CAPABILITY,
        session: Any = None,
        user: Any = None,
        metadata: Any = None,
        run_id: Any = None,
    ) -> Iterator[Run]:
        """Report the block as one run with the input `given`. An exception makes it a failed run, and goes on."""
        run = Run(run_id)
        if _is_the_platforms():
            yield run
            return
        started_at = datetime.now(timezone.utc).isoformat()  # noqa: UP017
        report = {**self._agent, "id": run.id, "capability": capability, "started_at": started_at}
        report |= {"input": _snapshot(given), **_claims()}
        served = Served(report["agent"], None if user is None else str(user), None if session is None else str(session))
        outer, outer_run, before = reported_usage.get(), reported_run.get(), served_last.get()
        began = time.perf_counter()
        reported_usage.set(run.usage)
        reported_run.set(served)
        try:
            yield run
        except BaseException as error:
            report["error"] = f"{type(error).__name__}: {_snapshot(error)}"
            raise
        finally:
            report["duration"] = time.perf_counter() - began
            # Not `reset`, which raises when a streamed reply ends in another context than it began in.
            reported_usage.set(outer)
            reported_run.set(outer_run)
            report |= _labels(served, before, report["version"])
            self._queue(report | {"metadata": _snapshot(metadata), "output": _snapshot(run.output)}, run)

    def _queue(self, report: dict[str, Any], run: Run) -> None:
        try:
            details = {"usage": run.usage, "tool_calls": run.tool_calls, "holds": run.holds}
            self._sender.put(json.dumps(report | details, default=_plain).encode())
        except Exception as problem:
            self._sender.drop(1, repr(problem))

    def watch(self, function: F, /, *, capability: str = DEFAULT_CAPABILITY) -> F:
        """Report every call of a sync or async function."""
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ShipworthyError("To report a streamed answer, use `with reporter.run(...)` and set its `output`.")
        input_of = _input_reader(function)

        @functools.wraps(function)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            with self.run(input_of(arguments, keywords), capability=capability) as run:
                run.output = function(*arguments, **keywords)
            return run.output

        @functools.wraps(function)
        async def watched_async(*arguments: Any, **keywords: Any) -> Any:
            with self.run(input_of(arguments, keywords), capability=capability) as run:
                run.output = await function(*arguments, **keywords)
            return run.output

        return cast(F, watched_async if inspect.iscoroutinefunction(function) else watched)


def _input_reader(function: Callable[..., Any]) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
    """A function from a call's arguments to a run's input: a lone argument itself, or several by name."""
    parameters = inspect.signature(function).parameters
    names = [
        name for name, each in parameters.items() if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]

    def read(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        passed = dict(zip(names, arguments, strict=False)) | keywords
        given = {
            name: each for name, each in passed.items() if name not in ("self", "cls") and not isinstance(each, Context)
        }
        first = next((name for name in names if name not in ("self", "cls")), None)
        return given[first] if first and list(given) == [first] else given

    return read


_senders: weakref.WeakSet[Sender] = weakref.WeakSet()


class Sender:
    """Sends runs or feedback from a thread of its own, through a bounded queue. `what` names the route and its list."""

    def __init__(self, url: str | None, token: str | None, what: str) -> None:
        self._url, self._token, self._what = url, token, what
        self.start_afresh()
        _senders.add(self)

    def start_afresh(self) -> None:
        """Empties it. After a fork the thread is gone, the lock may be held, and the parent sends what was queued."""
        self.dropped = 0
        self._queue: deque[bytes] = deque()
        self._bytes = 0
        self._lock = threading.Lock()
        self._idle, self._hurry = threading.Event(), threading.Event()
        self._idle.set()
        self._warned_at = float("-inf")

    def put(self, run: bytes) -> None:
        with self._lock:
            full = len(self._queue) >= MOST_RUNS or self._bytes + len(run) > MOST_BYTES
            if not full:
                if self._idle.is_set():
                    _flush_when_a_pool_worker_ends()
                    threading.Thread(target=self._work, name="shipworthy-reporter", daemon=True).start()
                    self._idle.clear()
                self._queue.append(run)
                self._bytes += len(run)
        if full:
            self.drop(1, "too many are waiting to be sent.")

    def drop(self, count: int, reason: str) -> None:
        with self._lock:
            self.dropped += count
        self._warn(f"Shipworthy has dropped {self.dropped} of the reported {self._what}; the last because: {reason}")

    def _warn(self, message: str) -> None:
        if time.monotonic() - self._warned_at > WARN_EVERY:
            self._warned_at = time.monotonic()
            log.warning(message)

    def flush(self, timeout: float) -> bool:
        if not self._idle.is_set():
            self._hurry.set()
        return self._idle.wait(timeout)

    def _work(self) -> None:
        """The thread ends when the queue is empty. A batch stays in the queue until the server has answered."""
        delay = LINGER
        while True:
            self._hurry.wait(delay)
            self._hurry.clear()
            if not (batch := self._next_batch()):
                return
            try:
                self._send(batch)
            except Exception as problem:
                self._warn(f"Shipworthy will try again to report {self._what}: {problem}")
                delay = min(max(delay * 2, LINGER), LONGEST_BACKOFF)
                continue
            with self._lock:
                self._bytes -= sum(len(self._queue.popleft()) for _ in batch)
            delay = 0

    def _next_batch(self) -> list[bytes]:
        batch: list[bytes] = []
        size = 0
        with self._lock:
            for run in self._queue:
                if batch and (len(batch) == BATCH_RUNS or size + len(run) > BATCH_BYTES):
                    break
                batch.append(run)
                size += len(run)
            if not batch:
                self._idle.set()
        return batch

    def _send(self, batch: list[bytes]) -> None:
        """Sends a batch, and drops what the server refuses. Raises if the batch should be sent again."""
        http = Client(self._url or default_url(), self._token, timeout=TIMEOUT).http
        body = b'{"%s":[%s]}' % (self._what.encode(), b",".join(batch))
        try:
            with http.open("POST", f"/{self._what}", body, {"Content-Type": "application/json"}) as response:
                response.read()
        except ApiError as error:
            if error.status is None or error.status in (408, 429) or error.status >= 500:
                raise
            if error.status not in (409, 413, 422) or len(batch) == 1:
                return self.drop(len(batch), error.detail)
            # One bad run must not take the others with it.
            self._send(batch[: len(batch) // 2])
            self._send(batch[len(batch) // 2 :])
        return None


def _flush(senders: list[Sender], timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    return all([sender.flush(max(0, deadline - time.monotonic())) for sender in senders])  # noqa: C419


def _flush_all() -> None:
    if not _flush(list(_senders), AT_EXIT):
        log.warning("Shipworthy could not report every run before the process ended.")


def _flush_when_a_pool_worker_ends() -> None:
    """A child of `multiprocessing` ends without running `atexit`."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process() and os.getpid() not in _finalized:
        _finalized.add(os.getpid())
        multiprocessing.util.Finalize(None, _flush_all, exitpriority=0)


def _after_fork() -> None:
    for sender in list(_senders):
        sender.start_afresh()


atexit.register(_flush_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
