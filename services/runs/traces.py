"""Storing the traces of the runs that we make ourselves, in an experiment or by invoking an agent.

Each attempt of a run has a trace of its own, and so has each judge that scored it. Whatever trace ids the spans came
with, they are stored under the attempt that they belong to, and so never become a production run.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from models import jsontext
from scoring.traces.spans import Span, has_orphans
from services.core.database import Session, sql
from services.runs.ids import in_experiment

# In place of an attempt's number: the trace counts for its run whichever attempt is the last.
EVERY_ATTEMPT = 0
# Begins the id of each span that the gateway makes, and of no agent's.
GATEWAY_PREFIX = "gateway-"
# How long a run's exported spans are waited for. By default, OpenTelemetry's exporters send a batch every five seconds.
WAIT_SECONDS = 7


class TraceKey(NamedTuple):
    run_id: str
    attempt: int
    # Set for the trace of a judge's calls.
    evaluator: str | None = None

    @property
    def id(self) -> str:
        """It is never hexadecimal, so no exporter can name it."""
        return f"{self.run_id}.{self.attempt}" + ("" if self.evaluator is None else f"/{self.evaluator}")


# In the order of their ids, so that two writers never wait for each other.
_TRACES = """
    INSERT INTO traces (environment_id, id, run_id, attempt, evaluator, quiet_seconds, created_at)
    SELECT :environment, id, run_id, attempt, evaluator, 0, now()
    FROM json_populate_recordset(NULL::traces, CAST(:traces AS json)) ORDER BY id
    ON CONFLICT (environment_id, id) DO {}
"""
_SPANS = """
    INSERT INTO trace_spans (environment_id, trace_id, id, content)
    SELECT :environment, trace_id, id, content FROM json_populate_recordset(NULL::trace_spans, CAST(:spans AS json))
    ORDER BY trace_id, id ON CONFLICT DO NOTHING
"""


def encoded(spans: Iterable[Span]) -> dict[str, str]:
    """Spans as `store` takes them: JSON text, by id."""
    return {span.id: jsontext.dumps(span.to_store()) for span in spans}


async def store(db: Session, environment_id: int, traces: Mapping[TraceKey, Mapping[str, str]]) -> None:
    """Add spans, whose secrets are already redacted, to their traces. Of two with one id, the first stands."""
    spans = [{"trace_id": key.id, "id": id_, "content": text} for key in traces for id_, text in traces[key].items()]
    if spans:
        rows = [{"id": key.id, **key._asdict()} for key in traces if traces[key]]
        await sql(db, _TRACES.format("NOTHING"), environment=environment_id, traces=jsontext.dumps(rows))
        await sql(db, _SPANS, environment=environment_id, spans=jsontext.dumps(spans))


async def replace(db: Session, environment_id: int, key: TraceKey, span: Span) -> None:
    """Store a span in place of the one with its id."""
    query = "DELETE FROM trace_spans WHERE environment_id = :environment AND trace_id = :trace AND id = :id"
    await sql(db, query, environment=environment_id, trace=key.id, id=span.id)
    await store(db, environment_id, {key: encoded([span])})


async def carry_over(db: Session, environment_id: int, key: TraceKey, spans: Iterable[Span] = ()) -> None:
    """Add spans to an attempt's trace, and make it count for the whole run, as all do that were not cut off."""
    row = {"id": key.id, "run_id": key.run_id, "attempt": EVERY_ATTEMPT}
    query = _TRACES.format("UPDATE SET attempt = excluded.attempt")
    await sql(db, query, environment=environment_id, traces=jsontext.dumps([row]))
    await store(db, environment_id, {key: encoded(spans)})


async def of_runs(db: Session, environment_id: int, run_ids: Iterable[str]) -> list[tuple[str, TraceKey]]:
    """The traces of these runs, whatever their attempt: the id of each, and whose it is."""
    query = """
        SELECT id, run_id, attempt, evaluator FROM unnest(CAST(:runs AS text[])) AS run (wanted), LATERAL (
            SELECT * FROM traces WHERE run_id = wanted OFFSET 0
        ) trace WHERE environment_id = :environment
    """
    rows = await sql(db, query, environment=environment_id, runs=list(run_ids))
    return [(trace_id, TraceKey(*key)) for trace_id, *key in rows]


def has_agents_spans(spans: Iterable[Span]) -> bool:
    """Whether the agent sent any. The gateway's alone are no trace of what else it did."""
    return any(not span.id.startswith(GATEWAY_PREFIX) for span in spans)


def is_whole(spans: Sequence[Span], calls: int = 1, *, at_last: bool = False) -> bool:
    """Whether a trace has all come: no span lacks its parent, and each call has the span around it, which ends last.

    An agent may make no such span. `at_last`, any span at the top will do.
    """
    tops = [span for span in spans if span.parent is None and has_agents_spans([span])]
    around = tops if at_last else [span for span in tops if span.kind in ("agent", "step", "other")]
    return len(around) >= calls and not has_orphans(spans)


class Owner(NamedTuple):
    environment_id: int
    agent_id: int


_NOT_ERASED = """
    SELECT id, environment_id, agent_id FROM production_runs
    WHERE id = ANY(:runs) AND source = 'invoked' AND NOT conversation_deleted
    UNION ALL SELECT run.id, e.environment_id, e.agent_id
    FROM json_to_recordset(CAST(:places AS json)) AS run (id text, experiment_id text, seq int)
    JOIN experiments e ON e.id = run.experiment_id
    WHERE CASE WHEN e.kind <> 'tests' THEN true ELSE NOT EXISTS (
        SELECT FROM experiment_items ei JOIN agent_tests test ON test.id = ei.item_id AND test.agent_id = e.agent_id
        WHERE ei.experiment_id = e.id AND ei.position = run.seq / e.repeats AND test.removed
    ) END
"""


async def owners_of(db: Session, run_ids: Collection[str]) -> dict[str, Owner]:
    """Of the runs that we made ourselves, and that may still be given spans: an erased one may not."""
    places = [
        {"id": run, "experiment_id": place[0], "seq": place[1]} for run in run_ids if (place := in_experiment(run))
    ]
    rows = await sql(db, _NOT_ERASED, runs=list(run_ids), places=jsontext.dumps(places))
    return {run_id: Owner(*owner) for run_id, *owner in rows}


_EXPORTS = """
    UPDATE agents SET exports_spans = :exports WHERE id IN (
        SELECT id FROM agents WHERE id = ANY(:agents) AND exports_spans <> :exports FOR NO KEY UPDATE SKIP LOCKED
    )
"""


async def _admit_exports(db: Session, environment_id: int, run_ids: Collection[str]) -> set[str]:
    """Those of the runs that take spans from this environment. Their agents are noted as exporting."""
    owners = await owners_of(db, run_ids)
    agents = {run: owner.agent_id for run, owner in owners.items() if owner.environment_id == environment_id}
    await sql(db, _EXPORTS, agents=list(set(agents.values())), exports=True)
    return set(agents)


async def store_exported(db: Session, environment_id: int, traces: Mapping[TraceKey, Mapping[str, str]]) -> None:
    """`store`, for spans that came by OTLP. Those of another environment's run, or of an erased one, are dropped."""
    if traces:
        admitted = await _admit_exports(db, environment_id, {key.run_id for key in traces})
        await store(db, environment_id, {key: spans for key, spans in traces.items() if key.run_id in admitted})


async def are_expected(db: Session, agent_id: int) -> bool:
    """Whether the agent exports the spans of our calls, as far as we know."""
    return bool((await sql(db, "SELECT exports_spans FROM agents WHERE id = :id", id=agent_id)).scalar_one())


async def expect_no_more(db: Session, agent_id: int) -> None:
    """For an agent whose spans were waited for in vain. Its next export undoes this."""
    await sql(db, _EXPORTS, agents=[agent_id], exports=False)


# A trace that began before the run's last attempt did is an earlier one's, and is left out.
_ADOPT = """
    UPDATE traces SET run_id = named.run_id, attempt = coalesce(runs.attempt, 0)
    FROM json_to_recordset(CAST(:named AS json))
        AS named (trace_id text, run_id text, experiment_id text, seq int, started_at timestamptz)
    LEFT JOIN runs ON runs.experiment_id = named.experiment_id AND runs.seq = named.seq
    WHERE traces.environment_id = :environment AND traces.id = named.trace_id AND traces.run_id IS NULL
        AND (named.experiment_id IS NULL OR runs.attempt = 1 OR named.started_at >= runs.claimed_at)
"""


async def adopt(db: Session, environment_id: int, named: Mapping[str, tuple[str, datetime]]) -> None:
    """Link traces that name their run in an attribute, and so no attempt. `named` has each one's run and start."""
    if not named:
        return
    admitted, rows = await _admit_exports(db, environment_id, {run for run, _ in named.values()}), []
    for trace_id, (run, started) in named.items():
        if run in admitted:
            place = dict(zip(("experiment_id", "seq"), in_experiment(run) or (), strict=False))
            rows.append({"trace_id": trace_id, "run_id": run, "started_at": started.isoformat(), **place})
    await sql(db, _ADOPT, environment=environment_id, named=jsontext.dumps(rows))
