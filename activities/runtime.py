"""What one worker's activities share about one experiment: its setup, its limiter, its commits and its progress.

Rows that arrive while one commit is under way share the next.
"""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Any, Generic, TypeVar

from activities.evaluator_runner import Clients, ExperimentEvaluators, clients_of
from activities.limiter import ConcurrencyLimiter, Halted
from activities.rule_threads import RuleThread
from activities.setup import Setup, load_setup
from activities.targets.base import CallableAgent, connect
from activities.worlds import WorldClients
from models.enums import StopReason
from models.tables.experiments import Experiment
from services.core.database import Session, with_db_retry
from services.experiments import limits, run_store
from services.experiments.run_store import Progress, RunRow, VerdictRow, Written

Entry = TypeVar("Entry")
Result = TypeVar("Result")
LARGEST_BATCH_BYTES = 16 * 2**20
T = TypeVar("T")
Row = TypeVar("Row", bound=RunRow)
Recorder = Callable[[Session, Experiment, Sequence[Row]], Awaitable[Written]]
# How soon a cancel is noticed, and how soon slots move between workers.
SYNC_SECONDS = 0.2
# An idle runtime stays this long, so that runs that come one by one need not each load the setup.
LINGER_SECONDS = 2
_runtimes: dict[str, "ExperimentRuntime"] = {}
_opening = asyncio.Lock()


class Batcher(Generic[Entry, Result]):
    def __init__(self, write: Callable[[list[Entry]], Awaitable[Result]], size_of: Callable[[Entry], int]) -> None:
        self._write = write
        self._size_of = size_of
        self._waiting: list[tuple[Entry, asyncio.Future[Result]]] = []
        self._writer: asyncio.Task[None] | None = None

    def submit(self, row: Entry) -> asyncio.Future[Result]:
        """Resolves, once the row is committed, to what `write` returned for its batch."""
        committed: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((row, committed))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._drain())
        return committed

    async def _drain(self) -> None:
        while batch := self._next_batch():
            try:
                result = await self._write([row for row, _ in batch])
            except Exception as problem:
                for committed in _awaited(batch):
                    committed.set_exception(problem)
            else:
                for committed in _awaited(batch):
                    committed.set_result(result)

    def _next_batch(self) -> list[tuple[Entry, asyncio.Future[Result]]]:
        size = count = 0
        while count < len(self._waiting) and size < LARGEST_BATCH_BYTES:
            size, count = size + self._size_of(self._waiting[count][0]), count + 1
        batch, self._waiting = self._waiting[:count], self._waiting[count:]
        return batch


def _awaited(batch: list[tuple[Entry, asyncio.Future[Result]]]) -> list[asyncio.Future[Result]]:
    return [committed for _, committed in batch if not committed.cancelled()]


def _length_of_answer(row: run_store.AnswerRow) -> int:
    return len(row["output"] or "") + len(row["details"] or "") + sum(map(len, row["spans"].values()))


def _length_of_verdict(row: VerdictRow) -> int:
    spans = sum(len(span) for trace in row.get("traces", {}).values() for span in trace.values())
    return spans + sum(len(score.reason) for given in row["scores"].values() for score in given)


class ExperimentRuntime:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.experiment = setup.experiment
        self.limiter = ConcurrencyLimiter()
        self.stop_reason: StopReason | None = None
        self.answers = self._batcher(run_store.record_answers, _length_of_answer)
        self.verdicts = self._batcher(run_store.record_verdicts, _length_of_verdict)
        self.judge_slots = asyncio.Semaphore(self.experiment.concurrency)
        self.rule_thread = RuleThread()
        self.answer_listeners: dict[range, asyncio.Event] = {}
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.users = 0
        self._idle_since = time.monotonic()
        self._holder = secrets.token_hex(8)
        self._waits: Counter[str] = Counter()
        self._last_need = limits.Need(0, 0, None)
        self._sync_now = asyncio.Event()
        self._note(Progress.of(self.experiment.progress))
        self._keeper = asyncio.create_task(self._keep_in_touch())

    @cached_property
    def agent(self) -> CallableAgent:
        return connect(
            self.setup.agent, self.setup.version, self._pause_unless_halted, self.experiment, self.setup.models
        )

    @cached_property
    def clients(self) -> Clients:
        return clients_of(self.setup, self._pause)

    @cached_property
    def evaluators(self) -> ExperimentEvaluators:
        return ExperimentEvaluators(self.setup, self.clients)

    @cached_property
    def worlds(self) -> WorldClients:
        return WorldClients(self.experiment, self._pause)

    async def while_open(self, work: Coroutine[Any, Any, T]) -> T | None:
        """Do `work`, but drop it, with its calls in flight, as soon as the experiment is cancelled or over."""
        task = asyncio.create_task(work)
        awaited: list[asyncio.Future[Any]] = [task, self.closed, self._keeper]
        try:
            await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
            if self._keeper.done():
                self._keeper.result()
            return None
        finally:
            if task.cancel():
                await asyncio.wait([task])

    def ask_for_slots(self) -> None:
        if self.limiter.limit < self.experiment.concurrency:
            self._sync_now.set()

    async def _pause(self, reason: str, seconds: float) -> None:
        self._waits[reason] += 1
        try:
            await asyncio.sleep(seconds)
        finally:
            self._waits -= Counter([reason])

    async def _pause_unless_halted(self, reason: str, seconds: float) -> None:
        if not self.limiter.halted:
            await self._pause(reason, seconds)
        if self.limiter.halted:
            raise Halted

    def _batcher(self, record: Recorder[Row], size_of: Callable[[Row], int]) -> Batcher[Row, Written]:
        async def write(rows: list[Row]) -> Written:
            written = await with_db_retry(lambda db: record(db, self.experiment, rows))
            self._note(written.progress)
            if record is run_store.record_answers:
                self._announce(rows)
            return written

        return Batcher(write, size_of)

    def _announce(self, rows: Sequence[RunRow]) -> None:
        for seqs, listener in self.answer_listeners.items():
            if any(row["seq"] in seqs for row in rows):
                listener.set()

    def _note(self, progress: Progress) -> None:
        self.stop_reason = progress.stop_reason or self.stop_reason
        if progress.closed or progress.stop_reason:
            self.limiter.halt()
        if progress.closed and not self.closed.done():
            self.closed.set_result(None)
        self.limiter.allow_until(limits.dispatch_bound(self.experiment, progress.frontier, progress.allowed))

    async def _keep_in_touch(self) -> None:
        try:
            while self.users or time.monotonic() - self._idle_since < LINGER_SECONDS:
                self._sync_now.clear()
                await self._sync()
                with suppress(TimeoutError):
                    async with asyncio.timeout(SYNC_SECONDS):
                        await self._sync_now.wait()
                if self.users:
                    self._idle_since = time.monotonic()
        finally:
            del _runtimes[self.experiment.id]

    async def _sync(self) -> None:
        slots, asked = self.limiter, time.monotonic()
        wanted = min(slots.wanted(), self.experiment.concurrency)
        slots.limit = min(slots.limit, wanted)
        need = limits.Need(wanted, max(slots.limit, slots.in_use), next(iter(self._waits), None))
        still_idle = need == self._last_need == limits.Need(0, 0, None)

        async def exchange(db: Session) -> tuple[int, Progress]:
            granted = 0 if still_idle else await limits.renew_lease(db, self.experiment, self._holder, need)
            return granted, await run_store.read_progress(db, self.experiment.id)

        granted, progress = await with_db_retry(exchange)
        self._last_need = need
        self._note(progress)
        slots.grant(granted, asked + limits.LEASE_SECONDS - 1)


@asynccontextmanager
async def runtime_of(experiment_id: str) -> AsyncIterator[ExperimentRuntime]:
    async with _opening:
        if experiment_id not in _runtimes:
            _runtimes[experiment_id] = ExperimentRuntime(await with_db_retry(lambda db: load_setup(db, experiment_id)))
        runtime = _runtimes[experiment_id]
        runtime.users += 1
    try:
        yield runtime
    finally:
        runtime.users -= 1


def start_no_more_calls() -> None:
    """For a worker that is shutting down."""
    for runtime in _runtimes.values():
        runtime.limiter.halt()
