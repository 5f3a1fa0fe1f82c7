"""Storing the traces of the runs that we make ourselves, in an experiment or by invoking an agent.

Each attempt of a run has a trace of its own, and so has each judge that scored it. Whatever trace ids the spans came
with, they are stored under the attempt that they belong to, and so never become a production run.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from models import jsontext
from services.core.database import Session, sql
from services.runs.ids import in_experiment

# In place of an attempt's number: the trace counts for its run whichever attempt is the last.
EVERY_ATTEMPT = 0
StoredSpan = Mapping[str, Any]
"""The fields of a `services.production.spans.Span`. Those that have a default may be left out."""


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


def encoded(spans: Iterable[StoredSpan]) -> dict[str, str]:
    """Spans as `store` takes them: JSON text, by id."""
    return {span["id"]: jsontext.dumps(span) for span in spans}


async def store(db: Session, environment_id: int, traces: Mapping[TraceKey, Mapping[str, str]]) -> None:
    """Add spans, whose secrets are already redacted, to their traces. Of two with one id, the first stands."""
    spans = [{"trace_id": key.id, "id": id_, "content": text} for key in traces for id_, text in traces[key].items()]
    if spans:
        rows = [{"id": key.id, **key._asdict()} for key in traces if traces[key]]
        await sql(db, _TRACES.format("NOTHING"), environment=environment_id, traces=jsontext.dumps(rows))
        await sql(db, _SPANS, environment=environment_id, spans=jsontext.dumps(spans))


async def carry_over(db: Session, environment_id: int, key: TraceKey) -> None:
    """Make an attempt's trace count for the whole run, as one does that ended by asking a person."""
    row = {"id": key.id, "run_id": key.run_id, "attempt": EVERY_ATTEMPT}
    query = _TRACES.format("UPDATE SET attempt = excluded.attempt")
    await sql(db, query, environment=environment_id, traces=jsontext.dumps([row]))


async def of_runs(db: Session, environment_id: int, run_ids: Iterable[str]) -> list[tuple[str, TraceKey]]:
    """The traces of these runs, whatever their attempt: the id of each, and whose it is."""
    query = """
        SELECT id, run_id, attempt, evaluator FROM unnest(CAST(:runs AS text[])) AS run (wanted), LATERAL (
            SELECT * FROM traces WHERE run_id = wanted OFFSET 0
        ) trace WHERE environment_id = :environment
    """
    rows = await sql(db, query, environment=environment_id, runs=list(run_ids))
    return [(trace_id, TraceKey(*key)) for trace_id, *key in rows]


_NOT_ERASED = """
    SELECT id, agent_id FROM production_runs
    WHERE id = ANY(:runs) AND environment_id = :environment AND source = 'invoked' AND NOT conversation_deleted
    UNION ALL SELECT run.id, e.agent_id
    FROM json_to_recordset(CAST(:places AS json)) AS run (id text, experiment_id text, seq int)
    JOIN experiments e ON e.id = run.experiment_id AND e.environment_id = :environment
    WHERE CASE WHEN e.kind <> 'tests' THEN true ELSE NOT EXISTS (
        SELECT FROM experiment_items ei JOIN agent_tests test ON test.id = ei.item_id AND test.agent_id = e.agent_id
        WHERE ei.experiment_id = e.id AND ei.position = run.seq / e.repeats AND test.removed
    ) END
"""
_EXPORTS = """
    UPDATE agents SET exports_spans = true WHERE id IN (
        SELECT id FROM agents WHERE id = ANY(:agents) AND NOT exports_spans FOR NO KEY UPDATE SKIP LOCKED
    )
"""


async def store_exported(db: Session, environment_id: int, traces: Mapping[TraceKey, Mapping[str, str]]) -> None:
    """`store`, for spans that came by OTLP. Those of another environment's run, or of an erased one, are dropped."""
    if not traces:
        return
    agents = await _agents_of(db, environment_id, {key.run_id for key in traces})
    await store(db, environment_id, {key: spans for key, spans in traces.items() if key.run_id in agents})
    await sql(db, _EXPORTS, agents=list(set(agents.values())))


async def _agents_of(db: Session, environment_id: int, run_ids: Collection[str]) -> dict[str, int]:
    places = [
        {"id": run, "experiment_id": place[0], "seq": place[1]} for run in run_ids if (place := in_experiment(run))
    ]
    rows = await sql(db, _NOT_ERASED, environment=environment_id, runs=list(run_ids), places=jsontext.dumps(places))
    return dict(rows.tuples().all())
