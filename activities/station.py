"""What one worker's activities share about one experiment: its setup, its slots, its commits and its news."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

from activities.agents.connect import CallableAgent, connect
from activities.batching import Batcher
from activities.panel import Panel, panel_for
from activities.setup import Setup, load_setup
from activities.slots import Halted, Slots
from models.tables.experiments import Experiment
from services.database import Session, patiently
from services.experiments import leases, recording, spending
from services.experiments.recording import Progress, Written

T = TypeVar("T")
Row = dict[str, Any]
Recorder = Callable[[Session, Experiment, Sequence[Row]], Awaitable[Written]]

# How soon a cancel is noticed, and how soon slots move between workers.
SYNC_SECONDS = 0.2
# An idle station stays this long, so that runs that come one by one need not each load the setup.
LINGER_SECONDS = 2

_stations: dict[str, "Station"] = {}
_opening = asyncio.Lock()


class Station:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.experiment = setup.experiment
        self.slots = Slots()
        self.stop_reason: str | None = None
        self.answers = self._batcher(recording.record_answers, "output")
        self.verdicts = self._batcher(recording.record_verdicts, "scores")
        self.judge_slots = asyncio.Semaphore(self.experiment.concurrency)
        self.answer_listeners: dict[range, asyncio.Event] = {}
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.users = 0
        self._idle_since = time.monotonic()
        self._holder = secrets.token_hex(8)
        self._waits: Counter[str] = Counter()
        self._last_need = leases.Need(0, 0, None)
        self._sync_now = asyncio.Event()
        self._note(Progress(self.experiment.status, self.experiment.stop_reason, self.experiment.frontier))
        self._keeper = asyncio.create_task(self._keep_in_touch())

    @cached_property
    def agent(self) -> CallableAgent:
        return connect(
            self.setup.agent,
            self.setup.version,
            self._pause_unless_halted,
            self.experiment.endpoint_id,
            self.setup.models,
        )

    @cached_property
    def panel(self) -> Panel:
        return panel_for(self.setup, self._pause)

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
        if self.slots.limit < self.experiment.concurrency:
            self._sync_now.set()

    async def _pause(self, reason: str, seconds: float) -> None:
        self._waits[reason] += 1
        try:
            await asyncio.sleep(seconds)
        finally:
            self._waits -= Counter([reason])

    async def _pause_unless_halted(self, reason: str, seconds: float) -> None:
        if not self.slots.halted:
            await self._pause(reason, seconds)
        if self.slots.halted:
            raise Halted

    def _batcher(self, record: Recorder, large_column: str) -> Batcher[Row, Written]:
        async def write(rows: list[Row]) -> Written:
            written = await patiently(lambda db: record(db, self.experiment, rows))
            self._note(written.progress)
            if record is recording.record_answers:
                self._announce(rows)
            return written

        return Batcher(write, lambda row: len(row[large_column] or ""))

    def _announce(self, rows: list[Row]) -> None:
        for seqs, listener in self.answer_listeners.items():
            if any(row["seq"] in seqs for row in rows):
                listener.set()

    def _note(self, progress: Progress) -> None:
        self.stop_reason = progress.stop_reason or self.stop_reason
        if progress.closed or progress.stop_reason:
            self.slots.halt()
        if progress.closed and not self.closed.done():
            self.closed.set_result(None)
        self.slots.allow_until(spending.dispatch_bound(self.experiment, progress.frontier))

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
            del _stations[self.experiment.id]

    async def _sync(self) -> None:
        slots, asked = self.slots, time.monotonic()
        wanted = min(slots.wanted(), self.experiment.concurrency)
        slots.limit = min(slots.limit, wanted)
        need = leases.Need(wanted, max(slots.limit, slots.in_use), next(iter(self._waits), None))
        still_idle = need == self._last_need == leases.Need(0, 0, None)

        async def exchange(db: Session) -> tuple[int, Progress]:
            granted = 0 if still_idle else await leases.renew(db, self.experiment, self._holder, need)
            return granted, await recording.read_progress(db, self.experiment.id)

        granted, progress = await patiently(exchange)
        self._last_need = need
        self._note(progress)
        slots.grant(granted, asked + leases.LEASE_SECONDS - 1)


@asynccontextmanager
async def station_of(experiment_id: str) -> AsyncIterator[Station]:
    async with _opening:
        if experiment_id not in _stations:
            _stations[experiment_id] = Station(await patiently(lambda db: load_setup(db, experiment_id)))
        station = _stations[experiment_id]
        station.users += 1
    try:
        yield station
    finally:
        station.users -= 1


def start_no_more_calls() -> None:
    """For a worker that is shutting down."""
    for station in _stations.values():
        station.slots.halt()
