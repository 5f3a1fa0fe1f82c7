"""The production run that a trace makes. The order in which its spans arrived makes no difference."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from models.schemas.agents import DEFAULT_CAPABILITY
from scoring.traces.contents import input_of, output_of, tool_calls_of
from scoring.traces.spans import Span, descendants, in_order
from scoring.traces.usage import usage_of
from services.production.runs import as_label, as_name
from services.runs.answers import Usage

UNNAMED_AGENT = "unknown"


@dataclass
class TracedRun:
    agent: str
    capability: str
    version: int | None
    session: str | None
    user: str | None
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


def assemble(unordered: Iterable[Span]) -> TracedRun | None:
    """None for a trace with no AI in it."""
    spans = in_order(unordered)
    of_ai = [span for span in spans if span.kind != "other"]
    if not of_ai:
        return None
    inner, ids = descendants(spans, of_ai), {span.id for span in spans}
    last = max([span for span in of_ai if span.id not in inner] or of_ai, key=lambda span: span.end)
    roots = [span for span in spans if span.parent not in ids] or spans
    # A root may end before its work does, as one that streams its reply can.
    start, end = roots[0].start, max(last.end, *(span.end for span in roots))
    error = last.error or next((span.error for span in spans if span.parent is None and span.error), None)
    session = as_label(_fact(spans, "session", "conversation"))
    return TracedRun(
        agent=as_name(_fact(spans, "agent", "agent_name", "service")) or UNNAMED_AGENT,
        capability=as_name(_fact(spans, "capability")) or DEFAULT_CAPABILITY,
        version=_version(_fact(spans, "version")),
        session=session,
        user=as_label(_fact(spans, "user")),
        started_at=moment(start),
        finished_at=moment(end),
        duration=(end - start) / 1e9,
        input=input_of(spans, in_session=session is not None),
        output=None if error else output_of(spans),
        error=error,
        usage=usage_of(spans),
        tool_calls=tool_calls_of(spans),
        context_run_id=_fact(spans, "our_run"),
    )


def _version(stated: Any) -> int | None:
    """A resource's attributes may come as text."""
    return int(str(stated)) if re.fullmatch(r"[1-9][0-9]{0,8}", str(stated)) else None


def _fact(spans: Sequence[Span], *names: str) -> Any:
    return next((span.facts[name] for name in names for span in spans if name in span.facts), None)
