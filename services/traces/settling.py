"""Making runs of the traces that have gone quiet. A span that comes later still corrects its run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlmodel import col, select

from models import jsontext
from models.shapes.base import Page, Paging
from models.shapes.production import SpanView
from models.tables.base import now
from models.tables.production import ProductionRun
from services.database import Session, lock, sql, transaction
from services.prices import Prices
from services.production import finishing, names, sessions, storing, usage
from services.production.counting import Tally
from services.retention import KEPT_FOR
from services.traces.assembling import TracedRun, assemble, in_order, moment
from services.traces.conventions import Span
from services.traces.marking import are_our_runs

AT_ONCE = 200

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
        # Environments take turns, so that a busy one holds up no other.
        if AT_ONCE not in [await _settle_some(environment_id) for environment_id in due]:
            return


async def _settle_some(environment_id: int) -> int:
    async with transaction() as db:
        await lock(db, f"arriving runs {environment_id}")
        due = (await sql(db, _TAKE_DUE, environment=environment_id, most=AT_ONCE)).scalars().all()
        spans = await _spans_of(db, environment_id, due)
        await _store(db, environment_id, {trace: run for trace in due if (run := assemble(spans[trace]))})
    return len(due)


async def _spans_of(db: Session, environment_id: int, trace_ids: Sequence[str]) -> dict[str, list[Span]]:
    query = "SELECT trace_id, content FROM trace_spans WHERE environment_id = :environment AND trace_id = ANY(:ids)"
    spans = defaultdict(list)
    for trace_id, content in await sql(db, query, environment=environment_id, ids=list(trace_ids)):
        spans[trace_id].append(Span(**jsontext.stored(content)))
    return spans


async def _store(db: Session, environment_id: int, traced: Mapping[str, TracedRun]) -> None:
    traced = await _without_deleted(db, environment_id, await _without_our_runs(db, traced))
    agents = await names.agent_ids(db, environment_id, (run.agent for run in traced.values()))
    prices = await usage.prices_of(db, environment_id)
    rows = [_row(environment_id, trace_id, agents[run.agent], run, prices) for trace_id, run in traced.items()]
    calls = {row.id: run.tool_calls for row, run in zip(rows, traced.values(), strict=True)}
    new, tally = {row.id: row for row in rows}, Tally()
    earlier = (await db.exec(select(ProductionRun).where(col(ProductionRun.id).in_(new)))).all()
    for run in earlier:
        tally.take_back(run)
        corrected = new.pop(run.id)
        run.sqlmodel_update({name: getattr(corrected, name) for name in ProductionRun.model_fields.keys() - {"number"}})
    tally.add(earlier)
    await sql(db, "DELETE FROM tool_calls WHERE run_id = ANY(:runs)", runs=[run.id for run in earlier])
    await storing.insert_runs(db, list(new.values()))
    await storing.insert_tool_calls(db, environment_id, calls)
    await sessions.update_conversations(db, environment_id, earlier)
    await finishing.finished(db, environment_id, list(new.values()), tally)


async def _without_our_runs(db: Session, traced: Mapping[str, TracedRun]) -> dict[str, TracedRun]:
    ours = await are_our_runs(db, [(run.context_run_id, run.started_at) for run in traced.values()])
    return {trace_id: run for (trace_id, run), is_ours in zip(traced.items(), ours, strict=True) if not is_ours}


async def _without_deleted(db: Session, environment_id: int, traced: Mapping[str, TracedRun]) -> dict[str, TracedRun]:
    """A late or resent span must not bring back a run that was erased with its conversation."""
    ids = {names.run_id_for(environment_id, "trace", trace_id): trace_id for trace_id in traced}
    query = "SELECT id FROM production_runs WHERE id = ANY(:ids) AND conversation_deleted"
    if deleted := (await sql(db, query, ids=list(ids))).scalars().all():
        await storing.erase_content(db, environment_id, deleted)
    return {trace_id: traced[trace_id] for run_id, trace_id in ids.items() if run_id not in deleted}


def _row(environment_id: int, trace_id: str, agent_id: int, run: TracedRun, prices: Prices) -> ProductionRun:
    return ProductionRun(
        **vars(replace(run, usage=usage.by_model(run.usage, prices))),
        id=names.run_id_for(environment_id, "trace", trace_id),
        environment_id=environment_id,
        agent_id=agent_id,
        source="trace",
        key=trace_id,
        status="completed" if run.error is None else "failed",
        error_code=None if run.error is None else "reported",
    )


async def list_spans(db: Session, run: ProductionRun, paging: Paging) -> Page[SpanView]:
    trace_id = run.key if run.key and run.source == "trace" else ""
    spans = in_order((await _spans_of(db, run.environment_id, [trace_id]))[trace_id])
    first = paging.cursor or 0
    end = first + paging.limit
    shown = [
        SpanView(**vars(span), started_at=moment(span.start), duration=(span.end - span.start) / 1e9)
        for span in spans[first:end]
    ]
    return Page(items=shown, next=str(end) if end < len(spans) else None)


async def forget_old(db: Session) -> None:
    """Spans hold tool calls, and are kept no longer than those. Their runs stay."""
    query = """
        WITH old AS (
            DELETE FROM traces WHERE (environment_id, id) IN (
                SELECT environment_id, id FROM traces WHERE created_at < :before LIMIT 20000 FOR UPDATE SKIP LOCKED
            ) RETURNING environment_id, id
        )
        DELETE FROM trace_spans span USING old WHERE span.environment_id = old.environment_id AND span.trace_id = old.id
    """
    await sql(db, query, before=now() - KEPT_FOR)
