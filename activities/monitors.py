"""The activity that scores the runs in a monitor's queue, a batch at a time."""

import asyncio
import logging
import time
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import activity

from activities import contracts
from activities.contracts import MonitorWork
from activities.definition import define
from activities.evaluator_runner import Clients, EvaluatorRunner
from activities.rule_threads import RuleThread
from activities.runtime import Batcher
from models.enums import SkipReason
from models.tables.agents import Model
from models.tables.base import now
from models.tables.evals import Evaluator
from models.tables.monitors import Backfill, Monitor
from scoring.scores import Case
from services.agents import endpoints, registry
from services.agents.prices import Prices
from services.core.database import Session, with_db_retry
from services.core.secrets import redactor
from services.evaluators.evaluators import pinned_copy
from services.monitors import backfills, monitors, queue, spending
from services.monitors.cases import CaseReader, Sampled, may_get_spans
from services.monitors.queue import Entry, Result
from services.monitors.spending import Budget
from services.runs import traces

# A batch of runs; and one of sessions, or of runs with their traces.
BATCH, SMALL_BATCH = 1000, 100
# Runs on which models or users' code are being called. Live runs and a backfill each have this many.
CALLS_AT_ONCE = 16
# A rest lets runs gather, so that more of them share a read and a commit.
REST_SECONDS = 0.5
# The activity ends when it has had nothing to do for this long.
LINGER_SECONDS = 5
# Runs that need a call are skipped after this long in the queue, so that a slow judge does not fall behind for good.
LONGEST_WAIT = timedelta(days=1)
UNTIL_A_RUN_ENDS, UNTIL_SPANS_COME = 30, 1
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Settings:
    """All that decides how a monitor scores."""

    monitor: Monitor
    evaluators: list[Evaluator]
    models: dict[str, Model]

    def stamp(self) -> list[Any]:
        rows = [*self.evaluators, *self.models.values()]
        return [self.monitor.model_dump(exclude={"last_scored_at"}), *(row.model_dump() for row in rows)]


async def _load_settings(db: Session, monitor_id: int) -> _Settings | None:
    """None for a monitor that is paused or deleted."""
    monitor = await db.get(Monitor, monitor_id)
    if monitor is None or monitor.paused:
        return None
    evaluators = await monitors.stored_evaluators(db, monitor)
    return _Settings(monitor, evaluators, await registry.models_of(db, monitor.environment_id))


@define(contracts.SCORE_RUNS)
async def score_runs(work: MonitorWork) -> None:
    """Until the queue stays empty. All that it knows is in Postgres, so any worker can take over."""
    scorer, busy_at = None, time.monotonic()
    # The keys on which calls are in flight, each with its backfill's id.
    in_flight: dict[str, int | None] = {}
    freed = asyncio.Event()
    async with asyncio.TaskGroup() as calls:
        while not activity.is_worker_shutdown() and time.monotonic() - busy_at < LINGER_SECONDS:
            freed.clear()
            if (settings := await with_db_retry(partial(_load_settings, monitor_id=work.monitor_id))) is None:
                return
            if scorer is None or scorer.stamp != settings.stamp():
                if queue.task_queue(settings.evaluators) != work.queue:
                    return
                scorer = _Scorer(settings, calls, in_flight, freed)
            taken, has_more = await scorer.take_turn()
            if taken or has_more or in_flight:
                busy_at = time.monotonic()
            if not has_more:
                await _rest(freed)


async def _rest(freed: asyncio.Event) -> None:
    waiting = asyncio.create_task(freed.wait())
    try:
        await asyncio.wait([waiting], timeout=REST_SECONDS)
    finally:
        waiting.cancel()


class _Scorer:
    """Scores a monitor's runs for as long as its settings stay as they are."""

    def __init__(
        self, settings: _Settings, calls: asyncio.TaskGroup, in_flight: dict[str, int | None], freed: asyncio.Event
    ) -> None:
        self.stamp, self._monitor = settings.stamp(), settings.monitor
        self._calls, self._in_flight, self._freed = calls, in_flight, freed
        pinned, environment_id = list(map(pinned_copy, settings.evaluators)), self._monitor.environment_id
        self._versions = {each["name"]: each["version"] for each in pinned}
        find = partial(endpoints.evaluator_addresses, environment_id=environment_id)
        clients = Clients(settings.models, find, lambda _, seconds: asyncio.sleep(seconds))
        self._runner = EvaluatorRunner(pinned, clients, redactor(environment_id))
        self._reader, self._prices = CaseReader(self._monitor), Prices(settings.models.values())
        self._rule_thread = RuleThread()
        self._commits = Batcher(self._record, lambda _: 1)

    async def take_turn(self) -> tuple[int, bool]:
        """Take some live runs, and some of a backfill's. Says how many, and whether more can be taken at once."""
        # Before the budgets are read, so that no call is missing from both.
        busy = Counter(self._in_flight.values())
        budget, backfill = await with_db_retry(self._read_budgets)
        taken, has_more = await self._take(None, budget, busy[None])
        if backfill is None:
            return taken, has_more
        if self._runner.calls_models and (refusal := Budget.of(backfill).refusal):
            if not busy[backfill.id]:
                await with_db_retry(partial(backfills.stop, backfill_id=backfill.id, reason=refusal))
            return taken, has_more
        past, has_more_past = await self._take(backfill.id, Budget.of(backfill), busy[backfill.id])
        if past or busy[backfill.id]:
            return taken + past, has_more or has_more_past or not self._runner.makes_calls
        await with_db_retry(partial(backfills.feed, monitor=self._monitor, backfill_id=backfill.id))
        return taken, True

    async def _read_budgets(self, db: Session) -> tuple[Budget, Backfill | None]:
        budget = await spending.budget_today(db, self._monitor) if self._runner.calls_models else Budget(None)
        return budget, await backfills.running(db, self._monitor.id)

    async def _take(self, backfill_id: int | None, budget: Budget, busy: int) -> tuple[int, bool]:
        budget = budget if self._runner.calls_models else Budget(None)
        most = SMALL_BATCH if self._monitor.unit == "session" or self._runner.read_trace else BATCH
        if self._runner.makes_calls and not budget.refusal:
            most = budget.runs_at_once(CALLS_AT_ONCE) - busy
        if most <= 0:
            return 0, False
        ready, taken, is_cut = await with_db_retry(partial(self._load, backfill_id=backfill_id, most=most))
        turns = self._rule_thread.map(lambda each: self._try_to_prepare(*each, budget.refusal), ready)
        prepared = [each async for turn in turns for each in turn]
        done = []
        for result, case in prepared:
            if case is not None and self._runner.needs_calls(result):
                self._in_flight[result.entry.key] = backfill_id
                self._calls.create_task(self._grade(result, case))
            else:
                done.append(result)
        if done:
            await self._record(done)
        return taken, is_cut and (bool(done) or taken < most)

    async def _load(
        self, db: Session, backfill_id: int | None, most: int
    ) -> tuple[list[tuple[Result, Sampled | None]], int, bool]:
        """Those of the next entries that can be scored now, how many it took, and whether more may be due."""
        monitor = self._monitor
        if not (due := await queue.due(db, monitor.id, backfill_id, most, self._in_flight)):
            return [], 0, False
        keys = await self._reader.first_keys(db, [entry.key for entry in due])
        entries = due[: len(keys)]
        found = await self._reader.load(db, keys, with_traces=self._runner.read_trace)
        early = await self._put_off_early(db, [(entry, found[entry.key]) for entry in entries if entry.key in found])
        ready = [(Result(entry), found.get(entry.key)) for entry in entries if entry not in early]
        if self._runner.makes_calls and monitor.unit == "run":
            given = await queue.reusable_scores(db, self._versions, found.keys())
            for result, _ in ready:
                result.scores = given[result.entry.key]
        return ready, len(entries), len(due) == most or len(entries) < len(due)

    async def _put_off_early(self, db: Session, loaded: list[tuple[Entry, Sampled]]) -> set[Entry]:
        """Sessions that have a run under way, and runs whose spans may be on their way."""
        going_on = [entry for entry, each in loaded if each.goes_on] if self._monitor.unit == "session" else []
        untraced = [
            (entry, each)
            for entry, each in (loaded if self._runner.read_trace else ())
            if not each.trace and not each.goes_on and each.answered and may_get_spans(each.run)
        ]
        expected = bool(untraced) and await traces.are_expected(db, self._monitor.agent_id)
        late = [entry for entry, each in untraced if expected or self._runner.lack_trace(self._reader.case(each))]
        for entries, seconds in ((going_on, UNTIL_A_RUN_ENDS), (late, UNTIL_SPANS_COME)):
            if entries:
                await queue.put_off(db, self._monitor.id, entries, seconds)
        return {*going_on, *late}

    def _try_to_prepare(
        self, result: Result, sampled: Sampled | None, refusal: SkipReason | None
    ) -> tuple[Result, Case | None]:
        """A run that cannot be read counts as broken. Left in the queue, it would hold up all that come after it."""
        try:
            return self._prepare(result, sampled, refusal)
        except Exception as problem:
            log.exception("The monitor %s could not read %s", self._monitor.id, sampled and sampled.run.id)
            broken = Result(result.entry, sampled and sampled.run)
            cause = f"The run could not be read ({type(problem).__name__}); the worker's log says why."
            self._runner.skip_calls(broken, Case(None, None, None, None), cause)
            return broken, None

    def _prepare(
        self, result: Result, sampled: Sampled | None, refusal: SkipReason | None
    ) -> tuple[Result, Case | None]:
        """Does all that needs no call. A run that is not to be scored has no case."""
        entry = result.entry
        if sampled is not None and sampled.run.conversation_deleted:
            return Result(entry, sampled.run, "erased"), None
        if sampled is None or not self._reader.matches(sampled):
            return Result(entry), None
        result.run = sampled.run
        is_late = self._runner.makes_calls and entry.backfill_id is None and now() - entry.due_at > LONGEST_WAIT
        # A run in which the agent failed is skipped with the others, or errors would seem more common than they are.
        if skipped := refusal or ("too_late" if is_late else None):
            return Result(entry, result.run, skipped), None
        if result.run.status != "completed":
            return result, None
        case = self._reader.case(sampled)
        self._runner.apply_rules(result, case)
        return result, case

    async def _grade(self, result: Result, case: Case) -> None:
        usage = await self._runner.make_calls(result, case)
        result.costs = [self._prices.cost(usage)] if usage else ()
        await self._commits.submit(result)
        del self._in_flight[result.entry.key]
        self._freed.set()

    async def _record(self, results: list[Result]) -> None:
        await with_db_retry(lambda db: queue.record(db, self._monitor, self._versions, results))
