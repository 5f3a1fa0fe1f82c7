"""Reading the `spans` and the `traceback` of an agent's reply. A trace that is malformed never spoils an answer."""

import hashlib
import re
import secrets
from collections.abc import Collection
from typing import Annotated, Any, NotRequired

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from scoring.redaction import Redactor
from scoring.traces.spans import Span, has_orphans
from scoring.traces.usage import completed, usage_of
from services.core.secrets import without_secrets
from services.runs.answers import Answer, Usage
from services.runs.span_reader import MOST_PER_ATTRIBUTE, hidden_in_text, read_span
from services.runs.traces import has_agents_spans

MOST_SPANS = 5_000
# An attribute of a trace that is not whole: its sender cut its "texts", or left "spans" out.
CUT = "shipworthy.cut"
_OTEL_ID = re.compile(r"[0-9a-f]{16}")
# Since 1970. A time in milliseconds is past the limit, and so is refused instead of being shown wrong.
Seconds = Annotated[float, Field(ge=0, lt=9e9)]


class _Event(TypedDict):
    name: str
    time: Seconds
    attributes: NotRequired[dict[str, Any]]


class _SentSpan(TypedDict):
    id: NotRequired[str | int | None]
    parent: NotRequired[str | int | None]
    name: str
    start: Seconds
    end: Seconds
    attributes: NotRequired[dict[str, Any]]
    error: NotRequired[str | None]
    events: NotRequired[list[_Event]]
    scope: NotRequired[str | None]


_SENT: TypeAdapter[list[_SentSpan]] = TypeAdapter(Annotated[list[_SentSpan], Field(max_length=MOST_SPANS)])


def read_trace(answer: Answer, redact: Redactor, known_secrets: Collection[str], our_span: str | None = None) -> None:
    """Makes `answer.spans` of what the agent sent, and takes from them the usage that it did not report.

    `known_secrets` are those that we sent with the call, which an error may quote. `our_span` is the id in its
    `traceparent`.
    """
    if answer.failure:
        answer.failure.message = hidden_in_text(answer.failure.message, redact)
    if answer.failure and answer.failure.traceback:
        text = hidden_in_text(without_secrets(answer.failure.traceback, known_secrets), redact)
        answer.failure.traceback = text[-MOST_PER_ATTRIBUTE:]
    sent, answer.sent_spans = answer.sent_spans, None
    if sent is None:
        return
    try:
        checked = _SENT.validate_python(sent)
    except ValidationError as problem:
        first = problem.errors(include_input=False)[0]
        place = ".".join(map(str, ("spans", *first["loc"])))
        answer.notes.append(f"The reply's trace was not kept. At {place}: {first['msg']}.")
        return
    # Ids that the agent made up need to differ only within one reply, and a conversation's replies share a trace.
    prefix = secrets.token_hex(4) if checked else ""
    answer.spans = [_read(each, f"{prefix}{at:08x}", prefix, redact, known_secrets) for at, each in enumerate(checked)]
    for span in answer.spans:
        span.parent = None if span.parent == our_span else span.parent
    answer.usage = completed(answer.usage, usage_in(answer.spans))


def usage_in(spans: list[Span]) -> Usage:
    """Empty, which means unknown, also where spans were left out."""
    lacks_some = has_orphans(spans) or any(span.attributes.get(CUT) == "spans" for span in spans)
    return [] if lacks_some or not spans else usage_of(spans)


def as_evidence(spans: list[Span]) -> list[Span]:
    """Empty, which means missing, unless the agent sent spans and cut nothing from them."""
    return spans if has_agents_spans(spans) and not any(CUT in span.attributes for span in spans) else []


def _read(sent: _SentSpan, spare_id: str, prefix: str, redact: Redactor, known_secrets: Collection[str]) -> Span:
    start = _nanoseconds(sent["start"])
    span = Span(
        id=_id(sent.get("id"), prefix) or spare_id,
        parent=_id(sent.get("parent"), prefix),
        name=sent["name"][:500],
        start=start,
        end=max(start, _nanoseconds(sent["end"])),
        error=(error := sent.get("error")) and without_secrets(error, known_secrets),
        scope=sent.get("scope"),
    )
    events = [_event(each, known_secrets) for each in sent.get("events", ())]
    return read_span(span, sent.get("attributes", {}), redact, events=events)


def _event(sent: _Event, known_secrets: Collection[str]) -> dict[str, Any]:
    attributes = sent.get("attributes", {})
    if sent["name"] == "exception":
        attributes = {name: without_secrets(str(value), known_secrets) for name, value in attributes.items()}
    return {"name": sent["name"], "time": _nanoseconds(sent["time"]), "attributes": attributes}


def _id(sent: str | int | None, prefix: str) -> str | None:
    """OpenTelemetry's own ids stay, so a span that also comes by OTLP is stored once."""
    if sent is None or sent == "":
        return None
    if isinstance(sent, str) and _OTEL_ID.fullmatch(sent):
        return sent
    return hashlib.blake2b(f"{prefix}{sent}".encode(errors="replace"), digest_size=8).hexdigest()


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e6) * 1000
