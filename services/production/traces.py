"""Storing spans as they come, and making runs of the traces that have gone quiet.

Spans come in any order, in any number of requests, and more than once. A late one still corrects its run.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2
from sqlmodel import col, select

from models import jsontext
from models.tables.production import ProductionRun
from scoring.redaction import Redactor
from scoring.traces.spans import Span
from services.agents.prices import Prices
from services.core.caller import Caller
from services.core.database import Session, lock, sql, transaction
from services.core.errors import isolated
from services.core.secrets import redactor
from services.production import conversations, otlp, reports, runs
from services.production.metrics import Tally
from services.production.spans import TracedRun, assemble
from services.runs import traces
from services.runs.answers import Usage
from services.runs.ids import in_experiment
from services.runs.reply_spans import usage_in
from services.runs.span_reader import read_span
from services.runs.trace_context import are_our_runs, call_of_span
from services.runs.traces import TraceKey

# Seconds of quiet after which a trace counts as whole: once its root is here; once a span is here whose parent is
# in another service, which may never send to us; and while neither is.
WITH_ROOT, WITH_REMOTE_PARENT, WITHOUT_ROOT = 1, 30, 300
AT_ONCE = 200

# Traces are locked in the order of their ids, so that two requests never wait for each other.
_TRACES = """
    INSERT INTO traces (environment_id, id, quiet_seconds, due_at, created_at)
    SELECT :environment, key, value::int, now() + make_interval(secs => value::int), now()
    FROM json_each_text(CAST(:quiet_seconds AS json)) ORDER BY key
    ON CONFLICT (environment_id, id) DO UPDATE SET quiet_seconds = least(traces.quiet_seconds, excluded.quiet_seconds),
        due_at = now() + make_interval(secs => least(traces.quiet_seconds, excluded.quiet_seconds))
"""
_SPANS = """
    INSERT INTO trace_spans (environment_id, trace_id, id, content)
    SELECT :environment, trace_id, id, content FROM json_populate_recordset(NULL::trace_spans, CAST(:spans AS json))
    ON CONFLICT DO NOTHING
"""


@dataclass
class _Export:
    spans: list[dict[str, str]] = field(default_factory=list)
    quiet_seconds: dict[str, int] = field(default_factory=dict)
    # The spans of our own calls.
    ours: dict[TraceKey, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    rejected: int = 0


async def receive(caller: Caller, body: bytes, media_type: str, encoding: str) -> bytes:
    """Takes the body of an OTLP request, and gives that of its reply."""
    redact = redactor(caller.environment_id)
    export = await asyncio.to_thread(lambda: _read(otlp.read_request(body, media_type, encoding), redact))
    await sql(caller.db, _TRACES, environment=caller.environment_id, quiet_seconds=jsontext.dumps(export.quiet_seconds))
    await sql(caller.db, _SPANS, environment=caller.environment_id, spans=jsontext.dumps(export.spans))
    await traces.store_exported(caller.db, caller.environment_id, export.ours)
    tally = Tally()
    await _count_late_usage(caller.db, caller.environment_id, {key.run_id for key in export.ours}, tally)
    await tally.write(caller.db)
    return otlp.write_reply(media_type, export.rejected)


def _read(request: ExportTraceServiceRequest, redact: Redactor) -> _Export:
    export = _Export()
    for resource, scope, raw in _spans(request):
        call = call_of_span(raw.trace_state, resource, raw.start_time_unix_nano / 1e9) if raw.trace_state else None
        if call and call.trace is None:
            continue
        if len(raw.trace_id) != 16 or len(raw.span_id) != 8 or not any(raw.trace_id):
            export.rejected += 1
            continue
        trace_id, span = raw.trace_id.hex(), _span(resource, scope, raw, redact)
        if call and call.trace:
            span.parent = None if span.parent == call.parent else span.parent
            export.ours[call.trace] |= traces.encoded([span])
            continue
        export.spans.append({"trace_id": trace_id, "id": span.id, "content": jsontext.dumps(span.to_store())})
        export.quiet_seconds[trace_id] = min(export.quiet_seconds.get(trace_id, WITHOUT_ROOT), _quiet_seconds(raw))
    return export


def _spans(request: ExportTraceServiceRequest) -> Iterator[tuple[dict[str, Any], str, trace_pb2.Span]]:
    for group in request.resource_spans:
        resource = otlp.attributes_of(group.resource.attributes)
        for scope in group.scope_spans:
            for span in scope.spans:
                yield resource, scope.scope.name, span


def _quiet_seconds(raw: trace_pb2.Span) -> int:
    if not any(raw.parent_span_id):
        return WITH_ROOT
    return WITH_REMOTE_PARENT if raw.flags & trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK else WITHOUT_ROOT


def _span(resource: dict[str, Any], scope: str, raw: trace_pb2.Span, redact: Redactor) -> Span:
    span = Span(
        id=raw.span_id.hex(),
        parent=raw.parent_span_id.hex() if any(raw.parent_span_id) else None,
        name=raw.name,
        start=raw.start_time_unix_nano,
        end=max(raw.start_time_unix_nano, raw.end_time_unix_nano),
        error=raw.status.message if raw.status.code == trace_pb2.Status.STATUS_CODE_ERROR else None,
        scope=scope or None,
    )
    events = [
        {"name": event.name, "time": event.time_unix_nano, "attributes": otlp.attributes_of(event.attributes)}
        for event in raw.events
    ]
    attributes, is_entry = otlp.attributes_of(raw.attributes), _quiet_seconds(raw) != WITHOUT_ROOT
    return read_span(span, attributes, redact, events=events, resource=resource, is_entry=is_entry)


_TAKE_DUE = """
    UPDATE traces SET due_at = NULL WHERE environment_id = :environment AND id = ANY(ARRAY(
        SELECT id FROM traces WHERE environment_id = :environment AND due_at <= now()
        ORDER BY due_at LIMIT :most FOR UPDATE SKIP LOCKED
    )) RETURNING id
"""


async def settle_traces() -> None:
    while True:
        async with transaction() as db:
            due = (await sql(db, "SELECT DISTINCT environment_id FROM traces WHERE due_at <= now()")).scalars().all()
        # A batch from each environment at a time, so that a busy or a failing one holds up no other.
        settled = []
        for environment_id in due:
            with isolated(f"make runs of the traces of environment {environment_id}"):
                settled.append(await _settle_some(environment_id))
        if AT_ONCE not in settled:
            return


async def _settle_some(environment_id: int) -> int:
    async with transaction() as db:
        await lock(db, f"arriving runs {environment_id}")
        due = (await sql(db, _TAKE_DUE, environment=environment_id, most=AT_ONCE)).scalars().all()
        spans = await spans_of(db, environment_id, due)
        await _store(db, environment_id, {trace: run for trace in due if (run := assemble(spans[trace]))})
    return len(due)


async def spans_of(db: Session, environment_id: int, trace_ids: Sequence[str]) -> dict[str, list[Span]]:
    query = "SELECT trace_id, content FROM trace_spans WHERE environment_id = :environment AND trace_id = ANY(:ids)"
    spans = defaultdict(list)
    for trace_id, content in await sql(db, query, environment=environment_id, ids=list(trace_ids)):
        spans[trace_id].append(Span(**jsontext.stored(content)))
    return spans


_LINK = """
    UPDATE traces SET run_id = link.run_id, attempt = 0
    FROM unnest(CAST(:runs AS text[]), CAST(:traces AS text[])) AS link (run_id, trace_id)
    WHERE environment_id = :environment AND id = ANY(CAST(:traces AS text[])) AND id = link.trace_id
"""


async def _store(db: Session, environment_id: int, traced: Mapping[str, TracedRun]) -> None:
    tally = Tally()
    traced = await _without_our_runs(db, environment_id, traced, tally)
    ids = {runs.run_id_for(environment_id, "trace", trace_id): trace_id for trace_id in traced}
    await sql(db, _LINK, environment=environment_id, runs=list(ids), traces=list(ids.values()))
    traced = {trace_id: traced[trace_id] for trace_id in await _without_deleted(db, ids)}
    agents = await runs.agent_ids(db, environment_id, (run.agent for run in traced.values()))
    prices = await runs.prices_of(db, environment_id)
    rows = [_row(environment_id, trace_id, agents[run.agent], run, prices) for trace_id, run in traced.items()]
    calls = {row.id: run.tool_calls for row, run in zip(rows, traced.values(), strict=True)}
    new = {row.id: row for row in rows}
    earlier = (await db.exec(select(ProductionRun).where(col(ProductionRun.id).in_(new)))).all()
    for run in earlier:
        tally.take_back(run)
        corrected = new.pop(run.id)
        run.sqlmodel_update({name: getattr(corrected, name) for name in ProductionRun.model_fields.keys() - {"number"}})
    tally.add(earlier)
    await sql(db, "DELETE FROM tool_calls WHERE run_id = ANY(:runs)", runs=[run.id for run in earlier])
    await runs.insert_runs(db, list(new.values()))
    await runs.insert_tool_calls(db, environment_id, calls)
    await conversations.update_conversations(db, environment_id, earlier)
    await runs.unindex(db, [run.id for run in earlier])
    await reports.finished(db, environment_id, list(new.values()), tally)


async def _without_our_runs(
    db: Session, environment_id: int, traced: Mapping[str, TracedRun], tally: Tally
) -> dict[str, TracedRun]:
    ours = await are_our_runs(db, [(run.context_run_id, run.started_at) for run in traced.values()])
    named = {trace_id: (run.context_run_id, run.started_at) for trace_id, run in compress(traced.items(), ours)}
    await traces.adopt(db, environment_id, named)
    await _count_late_usage(db, environment_id, {run_id for run_id, _ in named.values()}, tally)
    return {trace_id: run for trace_id, run in traced.items() if trace_id not in named}


async def exported_usage(db: Session, run: ProductionRun) -> Usage:
    """That of an invoked run which has ended, by its traces. Empty until each of them is whole."""
    linked = await traces.of_runs(db, run.environment_id, [run.id])
    ids = [trace_id for trace_id, key in linked if key.attempt == traces.EVERY_ATTEMPT and key.evaluator is None]
    by_trace = [
        spans for spans in (await spans_of(db, run.environment_id, ids)).values() if traces.has_agents_spans(spans)
    ]
    if not by_trace or not all(map(traces.is_whole, by_trace)):
        return []
    usage = [entry for spans in by_trace for entry in usage_in(spans)]
    return runs.by_model(usage, await runs.prices_of(db, run.environment_id))


async def _count_late_usage(db: Session, environment_id: int, run_ids: Collection[str], tally: Tally) -> None:
    """For those of these runs that were invoked, and ended before their spans came."""
    if not (invoked := [run_id for run_id in run_ids if not in_experiment(run_id)]):
        return
    query = select(ProductionRun).where(col(ProductionRun.id).in_(invoked)).filter_by(environment_id=environment_id)
    for run in (await db.exec(query.order_by(col(ProductionRun.id)).with_for_update(key_share=True))).all():
        if run.finished_at is not None and not run.usage and (usage := await exported_usage(db, run)):
            tally.take_back(run)
            run.usage = usage
            tally.add([run])


async def _without_deleted(db: Session, ids: Mapping[str, str]) -> list[str]:
    """A late or resent span must not bring back a run that was erased with its conversation."""
    query = "SELECT id FROM production_runs WHERE id = ANY(:ids) AND conversation_deleted"
    if deleted := (await sql(db, query, ids=list(ids))).scalars().all():
        await runs.erase_content(db, deleted)
    return [trace_id for run_id, trace_id in ids.items() if run_id not in deleted]


def _row(environment_id: int, trace_id: str, agent_id: int, run: TracedRun, prices: Prices) -> ProductionRun:
    return ProductionRun(
        **vars(replace(run, usage=runs.by_model(run.usage, prices))),
        id=runs.run_id_for(environment_id, "trace", trace_id),
        environment_id=environment_id,
        agent_id=agent_id,
        source="trace",
        # Left to its default, this costs as much as the rest of the row: pydantic inspects the factory each time.
        holds=[],
        key=trace_id,
        status="completed" if run.error is None else "failed",
        error_code=None if run.error is None else "reported",
    )
