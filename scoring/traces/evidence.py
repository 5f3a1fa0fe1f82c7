"""What evaluators are given of a run's steps: from the gateway's record and from its trace together."""

from collections.abc import Callable, Sequence
from typing import Any

from scoring.scores import Case
from scoring.traces.contents import documents_of, shows_tool_calls, tool_calls_of, transcript_of
from scoring.traces.spans import Span
from scoring.transcripts import Step, text_of

NO_TRACE = "The run's trace is missing or is not whole, so there is nothing to go by."
UNSEEN = (
    "The run's trace shows neither tools nor what its models replied, so tool calls may have gone unseen. "
    "Have the instrumentor record messages, or send the tools through the gateway."
)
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
    "tool_calls": lambda spans: tool_calls_of(spans) if shows_tool_calls(spans) else None,
    "transcript": lambda spans: transcript_of(spans) if shows_tool_calls(spans) else None,
    "spans": as_json,
}


def uses_gateway(case: Case) -> bool:
    """Whether the gateway's record says anything. An empty one may mean that the calls went around it."""
    return bool(case.tool_calls or case.declared_tools)


def with_traced_calls(recorded: Sequence[dict[str, Any]], case: Case) -> list[dict[str, Any]]:
    """The gateway's record, and in their places the calls of other tools that the trace shows.

    A declared tool that a model asked for in vain was stopped by the agent's own code, and so was not called.
    """
    if not case.trace:
        return list(recorded)
    known = {call["name"] for call in recorded} | {span.tool or span.name for span in case.trace if span.answered_by}
    remaining = iter(recorded)
    traced = tool_calls_of(case.trace, with_spans={*known, *(case.declared_tools or ())})
    merged = [next(remaining, None) if call["name"] in known else call for call in traced]
    return [*filter(None, merged), *remaining]


def tool_calls_in(case: Case) -> list[dict[str, Any]] | None:
    """None if nothing shows which calls the run made."""
    return with_traced_calls(case.tool_calls, case) if _has_evidence(case) else None


def _has_evidence(case: Case) -> bool:
    """An agent's trace that did not come whole may have held a call that the gateway never saw."""
    if case.trace is None:
        return uses_gateway(case)
    return bool(case.trace) and (uses_gateway(case) or shows_tool_calls(case.trace))


def transcript_in(case: Case) -> list[Step] | None:
    """None if nothing shows what happened between the input and the output."""
    if case.transcript:
        return list(case.transcript)
    if not _has_evidence(case):
        return None
    if case.trace:
        return transcript_of(case.trace)
    calls = ({"role": "tool", **call} for call in case.tool_calls)
    return [
        {"role": "user", "content": text_of(case.input)},
        *calls,
        {"role": "assistant", "content": text_of(case.output)},
    ]


def trace_in(case: Case) -> list[dict[str, Any]] | None:
    return as_json(case.trace) if case.trace else None
