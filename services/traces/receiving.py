"""Storing spans as they come: in any order, in any number of requests, and more than once."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from models import jsontext
from scoring.hiding import Hider
from services.caller import Caller
from services.database import sql
from services.secrets import hider
from services.traces import otlp
from services.traces.conventions import Span, read_attributes
from services.traces.marking import span_is_ours

# Seconds of quiet after which a trace counts as whole: once its root is here; once a span is here whose parent is
# in another service, which may never send to us; and while neither is.
WITH_ROOT, WITH_REMOTE_PARENT, WITHOUT_ROOT = 1, 30, 300
_DETAILS_EVENT = "gen_ai.client.inference.operation.details"

# Traces are locked in the order of their ids, so that two requests never wait for each other.
_TRACES = """
    INSERT INTO traces (environment_id, id, patience, due_at, created_at)
    SELECT :environment, key, value::int, now() + make_interval(secs => value::int), now()
    FROM json_each_text(CAST(:patience AS json)) ORDER BY key
    ON CONFLICT (environment_id, id) DO UPDATE SET patience = least(traces.patience, excluded.patience),
        due_at = now() + make_interval(secs => least(traces.patience, excluded.patience))
"""
_SPANS = """
    INSERT INTO trace_spans (environment_id, trace_id, id, content)
    SELECT :environment, trace_id, id, content FROM json_populate_recordset(NULL::trace_spans, CAST(:spans AS json))
    ON CONFLICT DO NOTHING
"""


@dataclass
class _Export:
    spans: list[dict[str, str]] = field(default_factory=list)
    patience: dict[str, int] = field(default_factory=dict)
    rejected: int = 0


async def receive(caller: Caller, body: bytes, media_type: str, encoding: str) -> bytes:
    """Takes the body of an OTLP request, and gives that of its reply."""
    hide = hider(caller.environment_id)
    export = await asyncio.to_thread(lambda: _read(otlp.read_request(body, media_type, encoding), hide))
    await sql(caller.db, _TRACES, environment=caller.environment_id, patience=jsontext.dumps(export.patience))
    await sql(caller.db, _SPANS, environment=caller.environment_id, spans=jsontext.dumps(export.spans))
    return otlp.write_reply(media_type, export.rejected)


def _read(request: ExportTraceServiceRequest, hide: Hider) -> _Export:
    export = _Export()
    for resource, raw in _spans(request):
        if raw.trace_state and span_is_ours(raw.trace_state, resource, raw.start_time_unix_nano / 1e9):
            continue
        if len(raw.trace_id) != 16 or len(raw.span_id) != 8 or not any(raw.trace_id):
            export.rejected += 1
            continue
        trace_id, span = raw.trace_id.hex(), _span(resource, raw)
        span.input, span.output = hide(span.input), hide(span.output)
        export.spans.append({"trace_id": trace_id, "id": span.id, "content": jsontext.dumps(vars(span))})
        export.patience[trace_id] = min(export.patience.get(trace_id, WITHOUT_ROOT), _patience(raw))
    return export


def _spans(request: ExportTraceServiceRequest) -> Iterator[tuple[dict[str, Any], trace_pb2.Span]]:
    for group in request.resource_spans:
        resource = otlp.attributes_of(group.resource.attributes)
        for scope in group.scope_spans:
            for span in scope.spans:
                yield resource, span


def _patience(raw: trace_pb2.Span) -> int:
    if not any(raw.parent_span_id):
        return WITH_ROOT
    return WITH_REMOTE_PARENT if raw.flags & trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK else WITHOUT_ROOT


def _span(resource: dict[str, Any], raw: trace_pb2.Span) -> Span:
    events = {event.name: otlp.attributes_of(event.attributes) for event in raw.events}
    attributes = resource | events.get(_DETAILS_EVENT, {}) | otlp.attributes_of(raw.attributes)
    error = None
    if raw.status.code == trace_pb2.Status.STATUS_CODE_ERROR:
        stated = events.get("exception", {}).get("exception.message") or attributes.get("error.type")
        error = raw.status.message or str(stated or "The span ended with an error.")
    return Span(
        id=raw.span_id.hex(),
        parent=raw.parent_span_id.hex() if any(raw.parent_span_id) else None,
        name=raw.name,
        start=raw.start_time_unix_nano,
        end=max(raw.start_time_unix_nano, raw.end_time_unix_nano),
        error=error,
        **read_attributes(attributes),
    )
