"""What an agent knows about the run that it is serving, and what it reports back."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from shipworthy.errors import ShipworthyError
from shipworthy.sdk.config import Config, Record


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

    def report_usage(self, model: str, input_tokens: int = 0, output_tokens: int = 0) -> None:
        """Count one model call towards this run's tokens and cost."""
        self.usage.append({"model": model, "input_tokens": input_tokens, "output_tokens": output_tokens})

    def ask(self, key: str, question: str, item: Any = None) -> Record:
        """A person's decision on `key`, made in this run or recorded with the item. Without one, the run holds."""
        recorded = (self.eval or Record()).get("recorded_holds") or []
        for decision in [*self.holds, *recorded]:
            if decision.get("key") == key:
                return Record(decision)
        raise Hold(key, question, item)


running: ContextVar[Context | None] = ContextVar("shipworthy_context", default=None)


def context_or_none() -> Context | None:
    context = running.get()
    return None if context is None or context.finished else context


def current_context() -> Context:
    """The context of the run that this code is serving."""
    context = context_or_none()
    if context is None:
        raise ShipworthyError("No run is in progress: call current_context() from code that a capability calls.")
    return context


def report_usage(model: str, input_tokens: int = 0, output_tokens: int = 0) -> None:
    """Count one model call towards the current run. Outside a run this does nothing."""
    if context := context_or_none():
        context.report_usage(model, input_tokens, output_tokens)
