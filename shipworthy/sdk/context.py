"""What an agent knows about the run that it is serving, and what it reports back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shipworthy.errors import ShipworthyError
from shipworthy.sdk.callers import CallHeaders, with_headers
from shipworthy.sdk.config import Config, Record

if TYPE_CHECKING:
    from shipworthy.sdk.storage import Files


class Hold(BaseException):
    """Raise or return this to ask a person. Like a cancellation, it passes through `except Exception`."""

    def __init__(self, key: str, question: str, item: Any = None) -> None:
        super().__init__(question)
        self.key = key
        self.question = question
        self.item = item


@dataclass
class Context:
    run_id: str = ""
    config: Config = field(default_factory=lambda: Config.of({}))
    eval: Record | None = None
    holds: list[Record] = field(default_factory=list)
    gateway: Record | None = field(default=None, repr=False)
    messages: list[dict[str, Any]] = field(default_factory=list)
    usage: list[dict[str, Any]] = field(default_factory=list)
    finished: bool = False
    _asked: Counter[str] = field(default_factory=Counter, repr=False)
    # Why the run must fail whatever the agent answers: a tool call is missing from its record.
    broken: str | None = None

    @classmethod
    def of(cls, request: Mapping[str, Any], config: Mapping[str, Any]) -> Context:
        sent = request.get("context") or {}
        return cls(
            run_id=sent.get("run_id", ""),
            config=Config.of(config),
            eval=Record(sent["eval"]) if sent.get("eval") else None,
            holds=[Record(hold) for hold in sent.get("holds") or []],
            gateway=Record(sent["gateway"]) if sent.get("gateway") else None,
            messages=request.get("messages") or [],
        )

    def __getitem__(self, name: str) -> Any:
        """Code written against the contract's JSON, as `context["config"]`, works too."""
        return vars(self)[name]

    def get(self, name: str, default: Any = None) -> Any:
        return vars(self).get(name, default)

    def report_usage(self, model: str, input_tokens: int = 0, output_tokens: int = 0, *, usage: Any = None) -> None:
        """Count one model call towards this run's tokens and cost.

        `usage` is the provider's or the framework's own object, in place of the counts. It tells of cached tokens too.
        """
        counts = {"input_tokens": input_tokens, "output_tokens": output_tokens} if usage is None else _plain(usage)
        self.usage.append({**counts, "model": model})

    def ask(self, key: str, question: str, item: Any = None) -> Record:
        """A person's decision on `key`, made in this run or recorded with the item. Without one, the run holds.

        A decision answers one question: asking with the same key again takes the next.
        """
        recorded = (self.eval or Record()).get("recorded_holds") or []
        # Only an edit brings its own item. An approval of last month's must not hide what is proposed now.
        reused = [each if each.get("decision") == "edit" else {**each, "item": item} for each in recorded]
        decisions = [each for each in (*self.holds, *reused) if each.get("key") == key]
        if self._asked[key] == len(decisions):
            raise Hold(key, question, item)
        self._asked[key] += 1
        return Record(decisions[self._asked[key] - 1])

    @cached_property
    def memory(self) -> MutableMapping[str, Any]:
        """The agent's own in production, and empty in each run of an experiment. In a unit test, a plain dict."""
        from shipworthy.sdk.storage import Memory

        return Memory(self.gateway) if self.gateway else {}

    @cached_property
    def files(self) -> Files:
        from shipworthy.sdk.storage import Files

        return Files(self.gateway)


running: ContextVar[Context | None] = ContextVar("shipworthy_context", default=None)
# The usage of the run that a `Reporter` is watching.
reported_usage: ContextVar[list[dict[str, Any]] | None] = ContextVar("shipworthy_usage", default=None)


@dataclass
class Served:
    """Whom an agent is serving in production, and the version that `LiveConfig` gave it for them, if it was asked."""

    agent: str
    user: str | None
    session: str | None
    # Its `version` and `config`.
    release: dict[str, Any] | None = None
    in_rollout: bool = False


# Of the run that a `Reporter` is watching, and of the last `LiveConfig.get()` outside any run.
reported_run: ContextVar[Served | None] = ContextVar("shipworthy_reported_run", default=None)
served_last: ContextVar[Served | None] = ContextVar("shipworthy_served_last", default=None)


# The runs of experiments that this process is serving now, by `id`.
under_test: dict[int, Context] = {}


@contextmanager
def entered(context: Context) -> Iterator[Context]:
    token = running.set(context)
    if context.eval is not None:
        under_test[id(context)] = context
    try:
        yield context
        if context.broken:
            raise ShipworthyError(context.broken)
    finally:
        context.finished = True
        under_test.pop(id(context), None)
        running.reset(token)


@contextmanager
def serving(request: Mapping[str, Any], headers: Mapping[str, Any] | None = None) -> Iterator[Context]:
    """For an endpoint of your own: within `with serving(body, headers):`, wrapped tools belong to that request's run.

    Without `headers`, the SDK looks for them itself when it needs them.
    """
    context = Context.of(request, (request.get("context") or {}).get("config") or {})
    with with_headers(None if headers is None else CallHeaders.among(headers.items())), entered(context):
        yield context


def context_or_none() -> Context | None:
    context = running.get()
    return None if context is None or context.finished else context


def current_context() -> Context:
    """The context of the run that this code is serving."""
    context = context_or_none()
    if context is None:
        raise ShipworthyError("No run is in progress: call current_context() from code that a capability calls.")
    return context


def _plain(usage: Any) -> dict[str, Any]:
    """A usage object as a dict, which the server reads whichever provider's names it has."""
    if isinstance(usage, Mapping):
        return dict(usage)
    if hasattr(usage, "model_dump"):
        return dict(usage.model_dump(mode="json", by_alias=True, exclude_none=True))
    return {name: count for name, count in vars(usage).items() if name.endswith("_tokens") and isinstance(count, int)}


def report_usage(model: str, input_tokens: int = 0, output_tokens: int = 0, *, usage: Any = None) -> None:
    """Count one model call towards the current run. Outside a run this does nothing."""
    if context := context_or_none():
        context.report_usage(model, input_tokens, output_tokens, usage=usage)
    elif (reported := reported_usage.get()) is not None:
        Context(usage=reported).report_usage(model, input_tokens, output_tokens, usage=usage)
