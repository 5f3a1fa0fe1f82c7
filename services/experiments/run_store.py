"""What workers read and write of an experiment's runs.

Each write locks the experiment first, so none can land after it has ended. Statements bound their rows by a range
even where a join would do: the planner takes a new experiment for a tiny one, and would read all of it each time.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Row

from models import jsontext
from models.schemas.datasets import ItemContent
from models.tables.experiments import Experiment
from scoring.aggregate import result_code
from scoring.scores import Score, name_scores, outcome_of
from services.core.database import Session, int_array, sql
from services.experiments import limits
from services.experiments.experiment_items import items_for
from services.runs.answers import Answer, Failure, Usage, refusal_note, tokens

Scores = dict[str, list[Score]]
STOP_REASONS = {
    "cancelled": "The experiment was cancelled.",
    "max_cost": "The experiment reached its max_cost.",
    "cost_unknown": (
        "A call's cost is unknown, so max_cost cannot be kept: "
        "report usage, also when a call fails, and give its model prices."
    ),
    "settled": "The comparison with the baseline was settled early.",
    "failed": "The experiment's workflow failed; the worker's log says why.",
}
_PROGRESS = "SELECT status, stop_reason, frontier FROM experiments WHERE id = :id"


def answer_row(seq: int, attempt: int, answer: Answer, cost: float | None) -> dict[str, Any]:
    """A run that ends here, as an error or by asking, is done at once; any other waits to be judged."""
    failure = answer.failure
    outcome = "error" if failure else "asked" if answer.hold else None
    fault = failure.fault if failure else None
    notes = [*answer.notes, *map(refusal_note, answer.refused)]
    details: dict[str, Any] = {"hold": answer.hold, "usage": answer.usage, "notes": notes}
    if answer.transcript:
        details |= {"transcript": answer.transcript, "rounds": answer.rounds}
    models = sorted({entry["model"] for entry in answer.usage if entry.get("model")})
    used = {"models": models, "read": answer.read} if models or answer.read is not None else None
    if used and answer.refused:
        used["refused"] = answer.refused
    return {
        "seq": seq,
        "attempt": attempt,
        "state": "done" if outcome else "answered",
        "outcome": outcome,
        "mark": outcome and result_code(outcome, fault, {}, failure is not None and failure.code == "unreachable"),
        "fault": fault,
        "error_code": failure and failure.code,
        "error": failure and jsontext.dumps(failure.message),
        "output": jsontext.to_store(answer.output),
        "details": jsontext.to_store({name: value for name, value in details.items() if value} or None),
        "used": jsontext.to_store(used),
        "duration": answer.duration,
        "input_tokens": tokens(answer.usage, "input_tokens"),
        "output_tokens": tokens(answer.usage, "output_tokens"),
        "cost": 0 if answer.duration is None else cost,
    }


def verdict_row(
    seq: int, scores: Scores, clashes: Collection[str], usage: Usage | None = None, cost: float | None = 0
) -> dict[str, Any]:
    """`usage` and `cost` are the judge's."""
    named = name_scores(list(scores.items()), clashes)
    every = [score for _, _, score in named]
    outcome = outcome_of(every)
    fault = "judge" if any(score.broke for score in every) else None
    return {
        "seq": seq,
        "outcome": outcome,
        "fault": fault,
        "mark": result_code(outcome, fault, {name: score.passed for name, _, score in named}),
        "scores": jsontext.dumps({name: [_stored_score(score) for score in given] for name, given in scores.items()}),
        "judge_tokens": sum(tokens(usage or [], kind) or 0 for kind in ("input_tokens", "output_tokens")),
        "judge_cost": cost,
    }


def _stored_score(score: Score) -> dict[str, Any]:
    stored: dict[str, Any] = {"name": score.name, "passed": score.passed, "reason": score.reason}
    if score.broke:
        stored["broke"] = True
    if score.value is not None:
        stored["value"] = score.value
    return stored


def read_scores(stored: Mapping[str, Sequence[Mapping[str, Any]]] | None) -> Scores:
    return {evaluator: [Score(**score) for score in scores] for evaluator, scores in (stored or {}).items()}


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
    if done and limits.is_watched(experiment):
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
    await limits.advance(db, current)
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
    values = {"first": seqs.start, "end": seqs.stop, "mark": result_code("error", failure.fault, {}), **error}
    failed = (await sql(db, query, id=experiment.id, answered_too=answered_too, **values)).scalars().all()
    await roll_up(db, experiment, failed)
    await sql(db, "UPDATE experiments SET finished = finished + :n WHERE id = :id", id=experiment.id, n=len(failed))


async def give_up(db: Session, experiment: Experiment, seqs: range, failure: Failure, *, answered_too: bool) -> None:
    """`fail_runs` while the rest of the experiment goes on."""
    if not (await lock_progress(db, experiment.id)).closed:
        await fail_runs(db, experiment, seqs, failure, answered_too=answered_too)
        if limits.is_watched(experiment):
            await _advance(db, experiment.id)


@dataclass(slots=True)
class Answered:
    """A run whose output is stored and not yet scored."""

    seq: int
    attempt: int
    item: ItemContent
    output: Any
    details: dict[str, Any]
    # Scores that it brought along from another experiment; their evaluators do not run again.
    scores: Scores


async def awaiting_scores(db: Session, experiment_id: str, seqs: range) -> tuple[list[int], int]:
    """The runs of a range that can be judged now, and how many the agent has yet to answer."""
    query = """
        SELECT string_agg(seq::text, ',' ORDER BY seq) FILTER (WHERE state = 'answered'),
            count(*) FILTER (WHERE state IN ('answered', 'done', 'held'))
        FROM runs WHERE experiment_id = :id AND seq >= :first AND seq < :end
    """
    ready, answered = (await sql(db, query, id=experiment_id, first=seqs.start, end=seqs.stop)).one()
    return [int(seq) for seq in ready.split(",")] if ready else [], len(seqs) - answered


async def answered_runs(db: Session, experiment: Experiment, seqs: Collection[int]) -> list[Answered]:
    query = """
        SELECT seq, attempt, output, details, scores FROM runs
        WHERE experiment_id = :id AND seq BETWEEN :low AND :high AND seq = ANY(CAST(:seqs AS int[])) ORDER BY seq
    """
    rows = await sql(db, query, id=experiment.id, low=min(seqs), high=max(seqs), seqs=int_array(seqs))
    items, read = await items_for(db, experiment, seqs), jsontext.stored
    return [
        Answered(seq, attempt, items[seq], read(output), read(details) or {}, _standing(experiment, scores))
        for seq, attempt, output, details, scores in rows
    ]


def _standing(experiment: Experiment, stored: str | None) -> Scores:
    """Of the scores that a run brought along, those that need not be given again."""
    retrying = experiment.derived_by == "retry"
    return {
        name: scores
        for name, scores in read_scores(jsontext.stored(stored)).items()
        if name in experiment.reused and not (retrying and any(score.broke for score in scores))
    }
