"""A monitor's queue: starting the workflow that empties it, taking runs from it, and storing what became of them.

A run leaves the queue in the transaction that stores its scores, and scores whose run has left already are dropped.
So each run is scored once, however many workers have tried.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from sqlmodel import select

from activities import contracts
from models import jsontext
from models.enums import MonitoredOutcome, SkipReason
from models.tables.base import now
from models.tables.evals import Evaluator
from models.tables.monitors import Monitor
from scoring.scores import Score, name_scores, outcome_of
from scoring.traces.spans import Span
from services.core import temporal
from services.core.database import Session, copy_rows, sql, transaction
from services.core.errors import isolated
from services.monitors import cells, monitors, spending
from services.monitors.cells import Counted
from services.production import alert_inputs, collection
from services.runs import scores, traces
from services.runs.scores import ByEvaluator, Giver, RunScore

# Begins the name of a session's score, where its last run shows it among its own.
OF_SESSION = "session."

_WITH_WORK = """
    SELECT id FROM monitors m WHERE NOT paused AND (
        (SELECT min(due_at) FROM monitor_queue WHERE monitor_id = m.id) <= now()
        OR EXISTS (SELECT FROM backfills WHERE monitor_id = m.id AND status = 'running')
    )
"""
_DUE = """
    SELECT key, due_at, backfill_id, CAST(ctid AS text) FROM monitor_queue
    WHERE monitor_id = :monitor AND due_at <= now() AND backfill_id IS NOT DISTINCT FROM :backfill
        AND key <> ALL(:taken)
    ORDER BY due_at LIMIT :most
"""
# Rows are found by where they lie, since the statistics of a table that keeps emptying mislead the planner.
# One that is locked, or that has another time by now, is of a session that has gone on. It stays.
_AS_TAKEN = """
    ctid = ANY(ARRAY(
        SELECT ctid FROM monitor_queue WHERE ctid = ANY(CAST(string_to_array(:places, ' ') AS tid[]))
            AND monitor_id = :monitor AND due_at = CAST(CAST(:times AS jsonb) ->> key AS timestamptz)
        FOR UPDATE SKIP LOCKED
    ))
"""
_REPLACED = f"""
    DELETE FROM monitored_runs WHERE monitor_id = :monitor AND key = ANY(:keys) RETURNING {", ".join(Counted._fields)}
"""
_MONITORED = """
    monitored_runs (monitor_id, key, run_id, number, session, "user", scored_at, backfill_id,
        started_at, version, outcome, skipped, broke, evaluators, results)
"""


class Entry(NamedTuple):
    key: str
    due_at: datetime
    backfill_id: int | None
    # Its row's `ctid`.
    place: str


@dataclass(slots=True)
class Result:
    """What a monitor made of an entry."""

    entry: Entry
    # The row of its run, or of its session's last. None if the filter left it out.
    run: Any = None
    skipped: SkipReason | None = None
    scores: ByEvaluator = field(default_factory=dict)
    judge_spans: dict[str, list[Span]] = field(default_factory=dict)
    # Empty if no model was called. Otherwise it holds the cost, or None for one that is unknown.
    costs: Sequence[float | None] = ()


def task_queue(evaluators: Sequence[Evaluator]) -> str:
    calls_models = any(each.models() for each in monitors.built(evaluators))
    return contracts.MODEL_QUEUE if calls_models else contracts.ENGINE_QUEUE


async def wake_monitors() -> None:
    """Start the workflow of each monitor that has work, unless it is running. Nothing else starts them."""
    async with transaction() as db:
        with_work = (await sql(db, _WITH_WORK)).scalars().all()
    for monitor_id in with_work:
        with isolated(f"wake monitor {monitor_id}"):
            async with transaction() as db:
                evaluators = await monitors.stored_evaluators(db, await db.get_one(Monitor, monitor_id))
            work = contracts.MonitorWork(monitor_id, task_queue(evaluators))
            await temporal.try_to_start(contracts.MONITOR_WORKFLOW, work, f"monitor-{monitor_id}", again=True)


async def due(db: Session, monitor_id: int, backfill_id: int | None, most: int, taken: Collection[str]) -> list[Entry]:
    """The live runs, or else a backfill's, that have waited longest. They stay in the queue."""
    rows = await sql(db, _DUE, monitor=monitor_id, backfill=backfill_id, most=most, taken=list(taken))
    return [Entry(*row) for row in rows]


def _as_taken(monitor_id: int, entries: Sequence[Entry]) -> dict[str, Any]:
    """The values for `_AS_TAKEN`."""
    # Entries that were queued together have one time.
    texts = {moment: moment.isoformat() for moment in {entry.due_at for entry in entries}}
    times = jsontext.dumps({entry.key: texts[entry.due_at] for entry in entries})
    return {"monitor": monitor_id, "times": times, "places": " ".join(entry.place for entry in entries)}


async def put_off(db: Session, monitor_id: int, entries: Sequence[Entry], seconds: float) -> None:
    query = f"UPDATE monitor_queue SET due_at = now() + make_interval(secs => :seconds) WHERE {_AS_TAKEN}"
    await sql(db, query, **_as_taken(monitor_id, entries), seconds=seconds)


async def reusable_scores(
    db: Session, versions: dict[str, int], run_ids: Collection[str]
) -> defaultdict[str, ByEvaluator]:
    """By run id, the whole sets of scores that these versions of the evaluators gave already, for any monitor."""
    return _reusable(await scores.of_runs(db, run_ids), versions)


def _reusable(stored: dict[str, list[RunScore]], versions: dict[str, int]) -> defaultdict[str, ByEvaluator]:
    found: defaultdict[str, ByEvaluator] = defaultdict(dict)
    for run_id, given in stored.items():
        current = (each for each in given if versions.get(each.giver.evaluator or "") == each.giver.evaluator_version)
        sets = scores.by_evaluator(each for each in current if not each.score.name.startswith(OF_SESSION))
        found[run_id] = {name: own for name, own in sets.items() if not any(score.broke for score in own)}
    return found


async def record(db: Session, monitor: Monitor, versions: dict[str, int], results: Sequence[Result]) -> None:
    """`versions` are those of the evaluators that gave the scores. It is safe to repeat."""
    if (await db.exec(select(Monitor.id).filter_by(id=monitor.id).with_for_update(key_share=True))).first() is None:
        return
    # A call was paid for, also if its scores are dropped.
    for backfill_id in {each.entry.backfill_id for each in results}:
        costs = [cost for each in results if each.entry.backfill_id == backfill_id for cost in each.costs]
        await spending.add(db, monitor.id, backfill_id, costs)
    query = f"DELETE FROM monitor_queue WHERE {_AS_TAKEN} RETURNING key"
    left = set((await sql(db, query, **_as_taken(monitor.id, [each.entry for each in results]))).scalars())
    done = [each for each in results if each.entry.key in left]
    await _note_progress(db, done)
    await scores.lock_production(db, monitor.agent_id)
    if matched := await _with_erased_skipped(db, [each for each in done if each.run is not None]):
        await _store_scores(db, monitor, versions, [each for each in matched if each.scores])
        await _store_runs(db, monitor, versions, matched)


async def _note_progress(db: Session, done: Sequence[Result]) -> None:
    matched = Counter(each.entry.backfill_id for each in done if each.run is not None)
    query = "UPDATE backfills SET done = done + :done, matched = matched + :matched WHERE id = :id"
    for backfill_id, count in Counter(each.entry.backfill_id for each in done).items():
        if backfill_id is not None:
            await sql(db, query, id=backfill_id, done=count, matched=matched[backfill_id])


async def _with_erased_skipped(db: Session, results: list[Result]) -> list[Result]:
    """A reason must not bring back the words of a conversation that was deleted while it was being scored."""
    if not (in_sessions := [each.run.id for each in results if each.run.session is not None]):
        return results
    query = """
        SELECT id, number, started_at, version, session, "user" FROM production_runs
        WHERE id = ANY(:ids) AND conversation_deleted
    """
    erased = {run.id: run for run in await sql(db, query, ids=in_sessions)}
    return [Result(each.entry, erased[each.run.id], "erased") if each.run.id in erased else each for each in results]


async def _store_scores(db: Session, monitor: Monitor, versions: dict[str, int], results: Sequence[Result]) -> None:
    """A run has one set of scores from an evaluator, which its monitors share. A broken or older set is replaced."""
    of_session = monitor.unit == "session"
    stored = await scores.of_runs(db, [each.run.id for each in results])
    shared, givers = _reusable({} if of_session else stored, versions), _givers(versions)
    new, outdated, spans = list[RunScore](), list[RunScore](), {}
    for each in results:
        run_id = each.run.id
        fresh = {name: given for name, given in each.scores.items() if name not in shared.get(run_id, ())}
        each.scores |= shared.get(run_id, {})
        new += [
            RunScore(run_id, givers[name], replace(score, name=OF_SESSION + score.name) if of_session else score)
            for name, given in fresh.items()
            for score in given
        ]
        of_unit = (old for old in stored.get(run_id, ()) if old.score.name.startswith(OF_SESSION) == of_session)
        outdated += [old for old in of_unit if old.giver.evaluator in fresh]
        for name in each.judge_spans.keys() & fresh:
            spans[traces.TraceKey(run_id, traces.EVERY_ATTEMPT, name)] = traces.encoded(each.judge_spans[name])
    await scores.drop(db, outdated)
    await scores.store(db, new)
    await collection.collect_scored(db, "evaluator", [monitor.agent_id], list({each.run_id for each in new}))
    await traces.store(db, monitor.environment_id, spans)


def _givers(versions: dict[str, int]) -> dict[str, Giver]:
    return {name: Giver("evaluator", name, version) for name, version in versions.items()}


def _in_short(evaluator: str, score: Score) -> dict[str, Any]:
    if score.broke:
        return {"evaluator": evaluator, "broke": True}
    short = {"evaluator": evaluator, "passed": score.passed, "value": score.value}
    return {name: value for name, value in short.items() if value is not None}


class _Summary(NamedTuple):
    outcome: MonitoredOutcome
    broke: bool
    results: dict[str, dict[str, Any]]
    results_json: str


@lru_cache(maxsize=1024)
def _summary(scores_in_short: tuple[tuple[Any, ...], ...]) -> _Summary:
    """Most runs of a batch are alike in all but their reasons."""
    given = [(by, [Score(name, passed, "", *rest)]) for by, name, passed, *rest in scores_in_short]
    named = name_scores(given, ())
    results = {name: _in_short(by, score) for name, by, score in named if score.broke or score.is_given}
    plain = [score for _, _, score in named]
    return _Summary(outcome_of(plain), any(score.broke for score in plain), results, jsontext.dumps(results))


def _counted(result: Result, versions: dict[str, int]) -> tuple[Counted, str]:
    """Also gives its results as JSON."""
    run = result.run
    if result.skipped or not result.scores:
        summary = _Summary("skipped" if result.skipped else "error", False, {}, "{}")
    else:
        in_short = [
            (by, score.name, score.passed, score.broke, score.value, None if score.label is None else "")
            for by in versions
            for score in result.scores[by]
        ]
        summary = _summary(tuple(in_short))
    outcome, broke, results, as_json = summary
    return Counted(run.started_at, run.version, outcome, result.skipped, broke, versions, results), as_json


async def _store_runs(db: Session, monitor: Monitor, versions: dict[str, int], results: Sequence[Result]) -> None:
    """A session that went on, or a run that a backfill tried again, takes the place of its earlier result."""
    again = [each.entry.key for each in results if monitor.unit == "session" or each.entry.backfill_id is not None]
    rows = (await sql(db, _REPLACED, monitor=monitor.id, keys=again)).all() if again else []
    replaced = [Counted(*row)._replace(evaluators=jsontext.stored(row.evaluators)) for row in rows]
    counted, as_json = zip(*(_counted(each, versions) for each in results), strict=True)
    moment, evaluators = now(), jsontext.dumps(versions)
    await copy_rows(
        db,
        _MONITORED,
        (
            (
                *(monitor.id, each.entry.key, each.run.id, each.run.number, each.run.session, each.run.user),
                *(moment, each.entry.backfill_id, *run[:-2], evaluators, text),
            )
            for each, run, text in zip(results, counted, as_json, strict=True)
        ),
    )
    await cells.update(db, monitor.id, counted, replaced)
    keys = [each.entry.key for each in results if each.entry.backfill_id is None]
    await alert_inputs.add_scored(db, monitor.agent_id, monitor.name, keys)
    live = (run for each, run in zip(results, counted, strict=True) if each.entry.backfill_id is None)
    if any(run.outcome not in ("skipped", "error", "no_scores") for run in live):
        await sql(db, "UPDATE monitors SET last_scored_at = :moment WHERE id = :id", id=monitor.id, moment=moment)
