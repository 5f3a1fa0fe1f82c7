"""What workers read and write of an experiment's runs.

Each write locks the experiment's progress first, so none can land after it has ended. Statements bound their rows by
a range even where a join would do: the planner takes a new experiment for a tiny one, and would read all of it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, NotRequired, TypedDict

from sqlalchemy import Row

from activities.contracts import run_id
from models import jsontext
from models.enums import ExperimentStatus, Fault, Outcome, RunState, StopReason
from models.schemas.datasets import ItemContent
from models.tables.experiments import Experiment, ExperimentProgress
from scoring.aggregate import result_code
from scoring.measures import run_measures
from scoring.scores import Opponent, name_scores, outcome_of
from scoring.traces.spans import Span
from services.core.database import Session, int_array, sql
from services.experiments import limits
from services.experiments.experiment_items import items_for
from services.experiments.opponents import opponents_of
from services.runs import scores, traces
from services.runs.answers import OUT_OF_TURNS, Answer, Failure, Usage, refusal_note, tokens_of_run, total_tokens
from services.runs.scores import ByEvaluator, Giver, RunScore

STOP_REASONS = {
    "cancelled": "The experiment was cancelled.",
    "max_cost": "The experiment reached its max_cost.",
    "cost_unknown": (
        "A call's cost is unknown, so max_cost cannot be kept: "
        "report usage, also when a call fails, and give its model prices."
    ),
    "settled": "The comparison with the baseline was settled early.",
    "raced": "Its sweep's race was settled without the rest of its runs.",
    "failed": "The experiment's workflow failed; the worker's log says why.",
}
# In a run's details: its reply brought all of its trace, so none is waited for.
SPANS_IN_REPLY = "spans_in_reply"
_PROGRESS = "SELECT status, stop_reason, frontier, allowed FROM experiment_progress WHERE experiment_id = :id"


class RunRow(TypedDict):
    """Columns to write to the run with this `seq`. Those of JSON are already text."""

    seq: int
    outcome: Outcome | None
    result_code: str | None
    fault: Fault | None


class AnswerRow(RunRow):
    attempt: int
    state: RunState
    error_code: str | None
    error: str | None
    output: str | None
    details: str | None
    used: str | None
    duration: float | None
    time_to_first_token: float | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    user_tokens: int
    user_cost: float | None
    out_of_turns: bool
    # These go to a table of their own; see `traces.encoded`.
    spans: dict[str, str]


class VerdictRow(RunRow):
    measures: str | None
    judge_tokens: int
    judge_cost: float | None
    # These go to tables of their own.
    scores: ByEvaluator
    traces: NotRequired[dict[traces.TraceKey, dict[str, str]]]


def answer_row(seq: int, attempt: int, answer: Answer, cost: float | None, user_cost: float | None = 0) -> AnswerRow:
    """A run that ends here, as an error or by asking, is done at once; any other waits to be judged."""
    failure = answer.failure
    outcome: Outcome | None = "error" if failure else "asked" if answer.hold else None
    fault = failure.fault if failure else None
    notes = [*answer.notes, *map(refusal_note, answer.refused)]
    details: dict[str, Any] = {"hold": answer.hold, "usage": answer.usage, "notes": notes}
    details["simulation"] = answer.simulation
    details |= {"traceback": failure and failure.traceback, SPANS_IN_REPLY: answer.spans is not None}
    if answer.transcript:
        details |= {"transcript": answer.transcript, "rounds": answer.rounds}
    details = {name: value for name, value in details.items() if value}
    if answer.state is not None:
        details |= {"state": answer.state, "state_changes": answer.state_changes}
    models = sorted({entry["model"] for entry in answer.usage if entry.get("model")})
    used = {"models": models, "read": answer.read} if models or answer.read is not None else None
    if used and answer.refused:
        used["refused"] = answer.refused
    return {
        "seq": seq,
        "attempt": attempt,
        "state": "done" if outcome else "answered",
        "outcome": outcome,
        "result_code": outcome
        and result_code(outcome, fault, {}, failure is not None and failure.code == "unreachable"),
        "fault": fault,
        "error_code": failure.code if failure else None,
        "error": jsontext.dumps(failure.message) if failure else None,
        "output": jsontext.to_store(answer.output),
        "details": jsontext.to_store(details or None),
        "used": jsontext.to_store(used),
        "duration": answer.duration,
        "time_to_first_token": answer.time_to_first_token,
        **tokens_of_run(answer.usage),
        "cost": 0 if answer.duration is None else cost,
        "user_tokens": total_tokens(answer.user_usage) if answer.user_usage else 0,
        "user_cost": user_cost,
        "out_of_turns": answer.simulation.get("ended") == OUT_OF_TURNS,
        "spans": traces.encoded(answer.spans or ()),
    }


def verdict_row(
    seq: int, given: ByEvaluator, clashes: Collection[str], usage: Usage | None = None, cost: float | None = 0
) -> VerdictRow:
    """`usage` and `cost` are the judge's."""
    named = name_scores(list(given.items()), clashes)
    every = [score for _, _, score in named]
    outcome = outcome_of(every)
    fault: Fault | None = "judge" if any(score.broke for score in every) else None
    measures = run_measures(named)
    measured = [name for name, _, score in named if score.passed is None and score.is_given] if measures else ()
    return {
        "seq": seq,
        "outcome": outcome,
        "fault": fault,
        "result_code": result_code(outcome, fault, {name: score.passed for name, _, score in named}, False, measured),
        "measures": jsontext.to_store(measures or None),
        "scores": given,
        "judge_tokens": total_tokens(usage or []),
        "judge_cost": cost,
    }


class Progress(NamedTuple):
    """What a worker needs of `ExperimentProgress` after each write."""

    status: ExperimentStatus
    stop_reason: StopReason | None
    frontier: int
    allowed: int | None

    @classmethod
    def of(cls, row: ExperimentProgress) -> "Progress":
        return cls(row.status, row.stop_reason, row.frontier, row.allowed)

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


async def claim(db: Session, experiment_id: str, first: int, end: int, at: datetime) -> dict[int, int] | None:
    """Begin a new attempt at each unanswered run of a range, and return the attempt numbers by `seq`.

    `at` is when Temporal scheduled the caller, so a worker that was given up for lost cannot take runs back. None if
    a later caller has one of the runs.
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
    later = """
        SELECT seq FROM runs
        WHERE experiment_id = :id AND seq >= :first AND seq < :end AND state = 'pending' AND claimed_at > :at LIMIT 1
    """
    scope = {"id": experiment_id, "first": first, "end": end, "at": at}
    claimed = dict((await sql(db, query, **scope)).tuples().all())
    return None if len(claimed) < end - first and (await sql(db, later, **scope)).all() else claimed


_ANSWERS = """
    UPDATE runs SET state = new.state, outcome = new.outcome, result_code = new.result_code, fault = new.fault,
        error_code = new.error_code, error = new.error, output = new.output, details = new.details, used = new.used,
        duration = new.duration, time_to_first_token = new.time_to_first_token,
        input_tokens = new.input_tokens, output_tokens = new.output_tokens, cost = new.cost,
        user_tokens = new.user_tokens, user_cost = new.user_cost, out_of_turns = new.out_of_turns
    FROM json_populate_recordset(NULL::runs, CAST(:rows AS json)) AS new
    WHERE runs.experiment_id = :id AND runs.seq BETWEEN :low AND :high
        AND runs.seq = new.seq AND runs.attempt = new.attempt AND runs.state = 'pending'
    RETURNING runs.seq, runs.state, new.cost, new.user_cost, new.duration
"""
_VERDICTS = """
    UPDATE runs SET state = 'done', outcome = new.outcome, result_code = new.result_code, fault = new.fault,
        measures = new.measures, judge_tokens = runs.judge_tokens + new.judge_tokens,
        judge_cost = runs.judge_cost + new.judge_cost
    FROM json_populate_recordset(NULL::runs, CAST(:rows AS json)) AS new
    WHERE runs.experiment_id = :id AND runs.seq BETWEEN :low AND :high
        AND runs.seq = new.seq AND runs.state = 'answered'
    RETURNING runs.seq, runs.state, new.judge_cost AS cost, 0 AS user_cost, NULL AS duration
"""


async def record_answers(db: Session, experiment: Experiment, rows: Sequence[AnswerRow]) -> Written:
    """Store `answer_row`s. Those of an older attempt are left out of what it returns."""
    written = await _record(db, experiment, _ANSWERS, [row | {"spans": {}} if row["spans"] else row for row in rows])
    traced = (row for row in rows if row["spans"] and row["seq"] in written.seqs)
    spans = {traces.TraceKey(run_id(experiment.id, row["seq"]), row["attempt"]): row["spans"] for row in traced}
    await traces.store(db, experiment.environment_id, spans)
    return written


async def record_verdicts(db: Session, experiment: Experiment, rows: Sequence[VerdictRow]) -> Written:
    """Store `verdict_row`s, and the scores of those runs that were still waiting for them."""
    # Two attempts at scoring one run can share a batch. Its result code and its scores must come from the same one.
    rows = list({row["seq"]: row for row in rows}.values())
    written = await _record(db, experiment, _VERDICTS, [row | {"scores": {}, "traces": {}} for row in rows])
    givers = {each["name"]: Giver("evaluator", each["name"], each["version"]) for each in experiment.evaluators}
    scored = {run_id(experiment.id, row["seq"]): row["scores"] for row in rows if row["seq"] in written.seqs}
    await _drop_copied_scores(db, experiment, written.seqs)
    new = (
        RunScore(run, givers[name], score)
        for run, given in scored.items()
        for name, own in given.items()
        for score in own
    )
    await scores.store(db, new, experiment.id)
    judged = (row.get("traces", {}) for row in rows if row["seq"] in written.seqs)
    await traces.store(db, experiment.environment_id, {key: spans for own in judged for key, spans in own.items()})
    return written


async def _drop_copied_scores(db: Session, experiment: Experiment, seqs: Collection[int]) -> None:
    """A run of a re-score or a retry has its source's scores until it ends."""
    if experiment.source_id is not None:
        await scores.drop_evaluators(db, (run_id(experiment.id, seq) for seq in seqs))


async def _record(db: Session, experiment: Experiment, statement: str, rows: Sequence[RunRow]) -> Written:
    progress = await lock_progress(db, experiment.id)
    if progress.closed:
        return Written(progress)
    seqs = [row["seq"] for row in rows]
    written = (
        await sql(db, statement, id=experiment.id, rows=jsontext.dumps(rows), low=min(seqs), high=max(seqs))
    ).all()
    done = [row.seq for row in written if row.state == "done"]
    await update_item_results(db, experiment, done)
    progress = await _count(db, experiment, written, len(done))
    if done and limits.is_watched(experiment):
        progress = await _advance(db, experiment)
    return Written(progress, {row.seq for row in written})


async def _count(db: Session, experiment: Experiment, written: Sequence[Row[*tuple[Any, ...]]], done: int) -> Progress:
    query = """
        UPDATE experiment_progress SET finished = finished + :done, calls = calls + :calls,
            call_seconds = call_seconds + :seconds, spent = spent + :cost, unpriced = unpriced + :unpriced,
            stop_reason = coalesce(stop_reason, CASE
                WHEN spent + :cost + :spent_by_others >= CAST(:max_cost AS float8) THEN 'max_cost'
                WHEN CAST(:max_cost AS float8) IS NOT NULL AND :unpriced > 0 THEN 'cost_unknown'
            END)
        WHERE experiment_id = :id RETURNING status, stop_reason, frontier, allowed
    """
    durations = [row.duration for row in written if row.duration is not None]
    costs = [cost for row in written for cost in (row.cost, row.user_cost)]
    counts = {
        "max_cost": experiment.max_cost,
        "spent_by_others": await limits.spent_by_others(db, experiment),
        "done": done,
        "calls": len(durations),
        "unpriced": costs.count(None),
    }
    counted = await sql(db, query, id=experiment.id, seconds=sum(durations), cost=sum(filter(None, costs)), **counts)
    return Progress._make(counted.one())


async def _advance(db: Session, experiment: Experiment) -> Progress:
    current = await db.get_one(ExperimentProgress, experiment.id, populate_existing=True)
    await limits.advance(db, current, experiment.repeats)
    return Progress.of(current)


async def update_item_results(db: Session, experiment: Experiment, seqs: Collection[int]) -> None:
    """Count the item results of these runs' items afresh from the rows."""
    if not seqs:
        return
    query = """
        UPDATE experiment_items SET item_result = (
            SELECT '[' || string_agg(result_code, ',' ORDER BY result_code) || ']' FROM runs
            WHERE experiment_id = :id AND seq >= position * :repeats AND seq < (position + 1) * :repeats
        )
        WHERE experiment_id = :id AND position BETWEEN :low AND :high AND position = ANY(CAST(:positions AS int[]))
    """
    positions = {seq // experiment.repeats for seq in seqs}
    bounds = {"low": min(positions), "high": max(positions), "positions": int_array(positions)}
    await sql(db, query, id=experiment.id, repeats=experiment.repeats, **bounds)


async def fail_runs(db: Session, experiment: Experiment, seqs: range, failure: Failure, *, answered_too: bool) -> None:
    """End the unfinished runs of a range as errors. The experiment's progress must be locked.

    `answered_too` is for an abrupt end. A claimed run's call may then have been in flight, so its cost is unknown.
    """
    query = """
        INSERT INTO runs (experiment_id, seq, state, outcome, result_code, fault, error_code, error, cost)
        SELECT :id, seq, 'done', 'error', :result_code, :fault, :code, :error, 0
        FROM generate_series(CAST(:first AS int), :end - 1) AS seq
        ON CONFLICT (experiment_id, seq) DO UPDATE SET state = 'done', outcome = 'error',
            result_code = excluded.result_code, fault = excluded.fault, error_code = excluded.error_code,
            error = excluded.error,
            cost = CASE
                WHEN runs.state IN ('answered', 'held') THEN runs.cost
                WHEN NOT :answered_too THEN CASE WHEN runs.duration IS NULL THEN 0 ELSE runs.cost END
            END
        WHERE runs.state <> 'done' AND (:answered_too OR runs.state <> 'answered')
        RETURNING seq
    """
    error = {"fault": failure.fault, "code": failure.code, "error": jsontext.dumps(failure.message)}
    values = {"first": seqs.start, "end": seqs.stop, "result_code": result_code("error", failure.fault, {}), **error}
    failed = (await sql(db, query, id=experiment.id, answered_too=answered_too, **values)).scalars().all()
    await _drop_copied_scores(db, experiment, failed)
    await update_item_results(db, experiment, failed)
    query = "UPDATE experiment_progress SET finished = finished + :count WHERE experiment_id = :id"
    await sql(db, query, id=experiment.id, count=len(failed))


async def give_up(db: Session, experiment: Experiment, seqs: range, failure: Failure, *, answered_too: bool) -> None:
    """`fail_runs` while the rest of the experiment goes on."""
    if not (await lock_progress(db, experiment.id)).closed:
        await fail_runs(db, experiment, seqs, failure, answered_too=answered_too)
        if limits.is_watched(experiment):
            await _advance(db, experiment)


@dataclass(slots=True)
class Answered:
    """A run whose output is stored and not yet scored."""

    seq: int
    attempt: int
    item: ItemContent
    output: Any
    details: dict[str, Any]
    # Scores that it brought along from another experiment; their evaluators do not run again.
    scores: ByEvaluator
    opponent: Opponent | None
    # As `Case.trace`, if an evaluator reads it.
    trace: list[Span] | None = None
    # The calls that its judges have made, by evaluator.
    judge_spans: dict[str, list[Span]] = field(default_factory=dict)


async def awaiting_scores(db: Session, experiment_id: str, seqs: range) -> tuple[dict[int, int], int]:
    """The runs of a range that can be judged now, each with its size, and how many the agent has yet to answer."""
    query = """
        SELECT json_agg(ARRAY[seq, coalesce(octet_length(output), 0) + coalesce(octet_length(details), 0)] ORDER BY seq)
                FILTER (WHERE state = 'answered'),
            count(*) FILTER (WHERE state IN ('answered', 'done', 'held'))
        FROM runs WHERE experiment_id = :id AND seq >= :first AND seq < :end
    """
    ready, answered = (await sql(db, query, id=experiment_id, first=seqs.start, end=seqs.stop)).one()
    return dict(ready or ()), len(seqs) - answered


async def answered_runs(db: Session, experiment: Experiment, seqs: Collection[int]) -> list[Answered]:
    query = """
        SELECT seq, attempt, output, details FROM runs
        WHERE experiment_id = :id AND seq BETWEEN :low AND :high AND seq = ANY(CAST(:seqs AS int[])) ORDER BY seq
    """
    rows = await sql(db, query, id=experiment.id, low=min(seqs), high=max(seqs), seqs=int_array(seqs))
    items, read = await items_for(db, experiment, seqs), jsontext.stored
    copied = await scores.of_runs(db, (run_id(experiment.id, seq) for seq in seqs)) if experiment.reused else None
    opponents = await opponents_of(db, experiment, seqs)
    return [
        Answered(
            seq,
            attempt,
            items[seq],
            read(output),
            read(details) or {},
            {} if copied is None else _standing(experiment, copied[run_id(experiment.id, seq)]),
            opponents.get(seq),
        )
        for seq, attempt, output, details in rows
    ]


def _standing(experiment: Experiment, copied: Sequence[RunScore]) -> ByEvaluator:
    """Of the scores that a run brought from the source, those that need not be given again.

    An evaluator that ran there and gave none stands too. A run that a retry takes over without scores was never scored.
    """
    given, retrying = scores.by_evaluator(copied), experiment.derived_by == "retry"
    if retrying and not given:
        return {}
    standing = {name: given.get(name, []) for name in experiment.reused}
    return {name: own for name, own in standing.items() if not (retrying and any(score.broke for score in own))}
