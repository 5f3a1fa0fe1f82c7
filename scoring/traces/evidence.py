"""What evaluators are given of a run's steps: from its trace, or from the gateway's record where that knows better."""

from collections.abc import Callable, Sequence
from typing import Any

from scoring.scores import Case
from scoring.traces.contents import documents_of, tool_calls_of, transcript_of
from scoring.traces.spans import Span
from scoring.transcripts import Step, text_of

NO_TRACE = "The run's trace is missing or is not whole, so there is nothing to go by."
_SHOWN = (
    *("id", "parent", "name", "kind", "input", "output", "error", "usage"),
    *("parameters", "tool_calls", "documents", "attributes", "answered_by"),
)


def as_json(spans: Sequence[Span]) -> list[dict[str, Any]]:
    """In order, each with `start` and `duration` in seconds."""
    return [
        {name: getattr(span, name) for name in _SHOWN}
        | {"start": span.start / 1e9, "duration": (span.end - span.start) / 1e9}
        for span in spans
    ]


# What may follow `trace.` in a path. None stands for a part that the trace does not have.
TRACE_PARTS: dict[str, Callable[[Sequence[Span]], Any]] = {
    "documents": documents_of,
    "tool_calls": tool_calls_of,
    "transcript": transcript_of,
    "spans": as_json,
}


def uses_gateway(case: Case) -> bool:
    """Whether the gateway's record is that of the run's tool calls. An empty one may mean that they went around it."""
    return bool(case.tool_calls or case.declared_tools)


def tool_calls_in(case: Case) -> list[dict[str, Any]] | None:
    """None if nothing shows which calls the run made."""
    if uses_gateway(case):
        return list(case.tool_calls)
    return tool_calls_of(case.trace) if case.trace else None


def transcript_in(case: Case) -> list[Step] | None:
    """None if nothing shows what happened between the input and the output."""
    if case.transcript:
        return list(case.transcript)
    if case.trace:
        return transcript_of(case.trace)
    if not uses_gateway(case):
        return None
    calls = ({"role": "tool", **call} for call in case.tool_calls)
    return [
        {"role": "user", "content": text_of(case.input)},
        *calls,
        {"role": "assistant", "content": text_of(case.output)},
    ]


def trace_in(case: Case) -> list[dict[str, Any]] | None:
    return as_json(case.trace) if case.trace else None
