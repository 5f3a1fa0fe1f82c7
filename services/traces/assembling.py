"""What a trace's spans say about its run. The order in which they arrived makes no difference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from models.shapes.agents import DEFAULT_CAPABILITY
from services.experiments.results import Usage
from services.production.names import as_label, as_name
from services.traces.conventions import Span

UNNAMED_AGENT = "unknown"


@dataclass
class TracedRun:
    agent: str
    capability: str
    session: str | None
    started_at: datetime
    finished_at: datetime
    duration: float
    input: Any
    output: Any
    error: str | None
    usage: Usage
    tool_calls: list[dict[str, Any]]
    # The `context.run_id` that its spans name, if they say that we made the call.
    context_run_id: Any


def moment(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC)


def in_order(spans: Iterable[Span]) -> list[Span]:
    """By their start, and a span before those inside it."""
    return sorted(spans, key=lambda span: (span.start, -span.end, span.id))


def assemble(unordered: Iterable[Span]) -> TracedRun | None:
    """None for a trace with no AI in it."""
    spans = in_order(unordered)
    of_ai = [span for span in spans if span.kind != "other"]
    if not of_ai:
        return None
    inner = _descendants(spans, of_ai)
    outermost = [span for span in of_ai if span.id not in inner] or of_ai
    last, session = max(outermost, key=lambda span: span.end), as_label(_fact(spans, "session"))
    start, end = outermost[0].start, last.end
    speaking = [span for span in of_ai if span.kind == "model" or (span.kind != "tool" and span.id not in inner)]
    # A tool may call a model of its own, and what that one says is not the agent's answer.
    in_tools = _descendants(spans, [span for span in of_ai if span.kind == "tool"])
    speaking = [span for span in speaking if span.id not in in_tools] or speaking
    error = last.error or next((span.error for span in spans if span.parent is None and span.error), None)
    return TracedRun(
        agent=as_name(_fact(spans, "agent") or _fact(spans, "agent_name") or _fact(spans, "service")) or UNNAMED_AGENT,
        capability=as_name(_fact(spans, "capability")) or DEFAULT_CAPABILITY,
        session=session,
        started_at=moment(start),
        finished_at=moment(end),
        duration=(end - start) / 1e9,
        input=next((_asked(span, session) for span in speaking if span.input is not None), None),
        output=None if error else _answered(speaking),
        error=error,
        usage=_usage(spans),
        tool_calls=[_call(span) for span in of_ai if span.kind == "tool"],
        context_run_id=_fact(spans, "our_run"),
    )


def _fact(spans: Sequence[Span], name: str) -> Any:
    return next((span.facts[name] for span in spans if name in span.facts), None)


def _descendants(spans: Sequence[Span], of: Iterable[Span]) -> set[str]:
    children: dict[str | None, list[str]] = {}
    for span in spans:
        children.setdefault(span.parent, []).append(span.id)
    found: set[str] = set()
    pending = [span.id for span in of]
    while pending:
        below = children.pop(pending.pop(), [])
        found.update(below)
        pending += below
    return found


def _asked(span: Span, session: str | None) -> Any:
    """Of a chat, the user's message. Earlier turns stay with it unless a session holds them."""
    if not span.chat:
        return span.input
    said = [message for message in span.input if message["role"] not in ("system", "developer")]
    return said[-1]["content"] if said and (len(said) == 1 or session) else said or None


def _answered(speaking: Sequence[Span]) -> Any:
    answering = [span for span in speaking if span.output is not None]
    return max(answering, key=lambda span: span.end).output if answering else None


def _usage(spans: Sequence[Span]) -> Usage:
    """Only the innermost counts: an agent's span often repeats the sum of its calls."""
    counted = [span for span in spans if span.usage and span.usage["input_tokens"] is not None]
    parents = {span.id: span.parent for span in spans}
    above = set()
    for span in counted:
        at = span.parent
        while at in parents:
            above.add(at)
            at = parents.pop(at)
    innermost = [span for span in counted if span.id not in above]
    covered = above | _descendants(spans, innermost) | {span.id for span in innermost}
    # A call that worked and states no tokens makes the cost unknown.
    silent = [span for span in spans if span.usage and span.id not in covered and not span.error]
    return [span.usage for span in innermost + silent if span.usage]


def _call(span: Span) -> dict[str, Any]:
    answer = {"result": span.output} if span.error is None else {"error": span.error}
    return {"name": span.tool or span.name, "arguments": {} if span.input is None else span.input, **answer}
