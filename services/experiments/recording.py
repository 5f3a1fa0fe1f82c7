"""Every write to an experiment's runs. Each locks the experiment first, so none can land after it has ended.

Statements bound `seq` and `turn` by a range even where a join would do: the planner takes a new experiment for a
tiny one, and would read all of its rows for each batch.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Row

from models import jsontext
from models.tables.experiments import Experiment
from scoring.rollups import mark
from services.database import Session, int_array, sql
from services.experiments import spending
from services.experiments.results import Failure


class Progress(NamedTuple):
    status: str
    stop_reason: str | None
    frontier: int

    @property
    def closed(self) -> bool:
        return self.status != "running" or self.stop_reason == "cancelled"


class Written(NamedTuple):
    progress: Progress
    seqs: Collection[int] = ()


_PROGRESS = "SELECT status, stop_reason, frontier FROM experiments WHERE id = :id"


async def read_progress(db: Session, experiment_id: str) -> Progress:
    return Progress._make((await sql(db, _PROGRESS, id=experiment_id)).one())


async def lock_progress(db: Session, experiment_id: str) -> Progress:
    return Progress._make((await sql(db, f"{_PROGRESS} FOR NO KEY UPDATE", id=experiment_id)).one())


async def claim(db: Session, experiment_id: str, first: int, end: int, at: datetime) -> dict[int, int]:
    """Begin a new attempt at each unanswered run of a range, and return the attempt numbers by `seq`.

    `at` is when Temporal scheduled the caller, so a worker that was given up for lost cannot take runs back.
    """
    if (await lock_progress(db, experiment_id)).closed:
        return {}
    query = """
        INSERT INTO runs (experiment_id, seq, state, attempt, claimed_at)
        SELECT :id, seq, 'pending', 1, :at FROM generate_series(CAST(:first AS int), :end - 1) AS seq
        ON CONFLICT (experiment_id, seq) DO UPDATE SET attempt = runs.attempt + 1, claimed_at = excluded.claimed_at
        WHERE runs.state = 'pending' AND (runs.claimed_at IS NULL OR runs.claimed_at <= excluded.claimed_at)
        RETURNING seq, attempt
    """
    return dict((await sql(db, query, id=experiment_id, first=first, end=end, at=at)).tuples().all())


_ANSWERS = """
    UPDATE runs SET state = new.state, outcome = new.outcome, mark = new.mark, fault = new.fault,
        error_code = new.error_code, error = new.error, output = new.output, details = new.details, used = new.used,
        duration = new.duration, input_tokens = new.input_tokens, output_tokens = new.output_tokens, cost = new.cost
    FROM json_populate_recordset(NULL::runs, CAST(:rows AS json)) AS new
    WHERE runs.experiment_id = :id AND runs.seq BETWEEN :low AND :high
        AND runs.seq = new.seq AND runs.attempt = new.attempt AND runs.state = 'pending'
    RETURNING runs.seq, runs.state, new.cost, new.duration
"""
_VERDICTS = """
    UPDATE runs SET state = 'done', outcome = new.outcome, mark = new.mark, fault = new.fault, scores = new.scores,
        judge_tokens = runs.judge_tokens + new.judge_tokens, judge_cost = runs.judge_cost + new.judge_cost
    FROM json_populate_recordset(NULL::runs, CAST(:rows AS json)) AS new
    WHERE runs.experiment_id = :id AND runs.seq BETWEEN :low AND :high
        AND runs.seq = new.seq AND runs.state = 'answered'
    RETURNING runs.seq, runs.state, new.judge_cost AS cost, NULL AS duration
"""


async def record_answers(db: Session, experiment: Experiment, rows: Sequence[dict[str, Any]]) -> Written:
    """Store `results.answer_row`s. Those of an older attempt are left out of what it returns."""
    return await _record(db, experiment, _ANSWERS, rows)


async def record_verdicts(db: Session, experiment: Experiment, rows: Sequence[dict[str, Any]]) -> Written:
    """Store `results.verdict_row`s."""
    return await _record(db, experiment, _VERDICTS, rows)


async def _record(db: Session, experiment: Experiment, statement: str, rows: Sequence[dict[str, Any]]) -> Written:
    progress = await lock_progress(db, experiment.id)
    if progress.closed:
        return Written(progress)
    seqs = [row["seq"] for row in rows]
    written = (
        await sql(db, statement, id=experiment.id, rows=jsontext.dumps(rows), low=min(seqs), high=max(seqs))
    ).all()
    done = [row.seq for row in written if row.state == "done"]
    await roll_up(db, experiment, done)
    progress = await _count(db, experiment, written, len(done))
    if done and spending.is_watched(experiment):
        progress = await _advance(db, experiment.id)
    return Written(progress, {row.seq for row in written})


async def _count(db: Session, experiment: Experiment, written: Sequence[Row[*tuple[Any, ...]]], done: int) -> Progress:
    query = """
        UPDATE experiments SET finished = finished + :done, calls = calls + :calls,
            call_seconds = call_seconds + :seconds, spent = spent + :cost, unpriced = unpriced + :unpriced,
            stop_reason = coalesce(stop_reason, CASE
                WHEN spent + :cost >= max_cost THEN 'max_cost'
                WHEN max_cost IS NOT NULL AND :unpriced > 0 THEN 'cost_unknown'
            END)
        WHERE id = :id RETURNING status, stop_reason, frontier
    """
    durations = [row.duration for row in written if row.duration is not None]
    costs = [row.cost for row in written if row.cost is not None]
    counts = {"done": done, "calls": len(durations), "unpriced": len(written) - len(costs)}
    counted = await sql(db, query, id=experiment.id, seconds=sum(durations), cost=sum(costs), **counts)
    return Progress._make(counted.one())


async def _advance(db: Session, experiment_id: str) -> Progress:
    current = await db.get_one(Experiment, experiment_id, populate_existing=True)
    await spending.advance(db, current)
    return Progress(current.status, current.stop_reason, current.frontier)


async def roll_up(db: Session, experiment: Experiment, seqs: Collection[int]) -> None:
    """Count the rollups of these runs' items afresh from the rows."""
    if not seqs:
        return
    query = """
        UPDATE experiment_items SET rollup = (
            SELECT '[' || string_agg(mark, ',' ORDER BY mark) || ']' FROM runs
            WHERE experiment_id = :id AND seq >= turn * :repeats AND seq < (turn + 1) * :repeats
        )
        WHERE experiment_id = :id AND turn BETWEEN :low AND :high AND turn = ANY(CAST(:turns AS int[]))
    """
    turns = {seq // experiment.repeats for seq in seqs}
    bounds = {"low": min(turns), "high": max(turns), "turns": int_array(turns)}
    await sql(db, query, id=experiment.id, repeats=experiment.repeats, **bounds)


async def fail_runs(db: Session, experiment: Experiment, seqs: range, failure: Failure, *, answered_too: bool) -> None:
    """End the unfinished runs of a range as errors. The experiment's row must be locked.

    `answered_too` is for an abrupt end. A claimed run's call may then have been in flight, so its cost is unknown.
    """
    query = """
        INSERT INTO runs (experiment_id, seq, state, outcome, mark, fault, error_code, error, cost)
        SELECT :id, seq, 'done', 'error', :mark, :fault, :code, :error, 0
        FROM generate_series(CAST(:first AS int), :end - 1) AS seq
        ON CONFLICT (experiment_id, seq) DO UPDATE SET state = 'done', outcome = 'error', mark = excluded.mark,
            fault = excluded.fault, error_code = excluded.error_code, error = excluded.error, scores = NULL,
            cost = CASE WHEN runs.state = 'answered' THEN runs.cost WHEN NOT :answered_too THEN 0 END
        WHERE runs.state <> 'done' AND (:answered_too OR runs.state <> 'answered')
        RETURNING seq
    """
    error = {"fault": failure.fault, "code": failure.code, "error": jsontext.dumps(failure.message)}
    values = {"first": seqs.start, "end": seqs.stop, "mark": mark("error", failure.fault, {}), **error}
    failed = (await sql(db, query, id=experiment.id, answered_too=answered_too, **values)).scalars().all()
    await roll_up(db, experiment, failed)
    await sql(db, "UPDATE experiments SET finished = finished + :n WHERE id = :id", id=experiment.id, n=len(failed))


async def give_up(db: Session, experiment: Experiment, seqs: range, failure: Failure, *, answered_too: bool) -> None:
    """`fail_runs` while the rest of the experiment goes on."""
    if not (await lock_progress(db, experiment.id)).closed:
        await fail_runs(db, experiment, seqs, failure, answered_too=answered_too)
        if spending.is_watched(experiment):
            await _advance(db, experiment.id)
