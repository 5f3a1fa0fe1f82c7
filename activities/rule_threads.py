"""Runs rule evaluators off the event loop, so that one experiment's slow pattern or schema delays no other's scores."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from time import process_time
from typing import TypeVar

Run = TypeVar("Run")
Scored = TypeVar("Scored")
# A turn ends with the run that takes it past this much CPU time. An experiment is slow while one run alone does.
TURN_SECONDS = 0.25
# Threads start as they are needed, and an experiment uses one at a time.
_QUICK = ThreadPoolExecutor(256, "rules")
# All slow experiments take turns at this one, so together they use one core at most.
_SLOW = ThreadPoolExecutor(1, "slow-rules")


class RuleThread:
    """One experiment's or monitor's use of the threads."""

    def __init__(self) -> None:
        self._in_use = asyncio.Lock()
        self._is_slow = False

    async def map(self, score: Callable[[Run], Scored], runs: Iterable[Run]) -> AsyncIterator[list[Scored]]:
        """The results in order, a turn's worth at a time. A cancel leaves only the turn that is under way."""
        waiting, loop = deque(runs), asyncio.get_running_loop()
        while waiting:
            async with self._in_use:
                scored = await loop.run_in_executor(_SLOW if self._is_slow else _QUICK, self._turn, score, waiting)
            yield scored

    def _turn(self, score: Callable[[Run], Scored], waiting: deque[Run]) -> list[Scored]:
        scored: list[Scored] = []
        # Not this thread's own time: a pattern's limit goes by the process's, and so runs out sooner beside others.
        began = now = process_time()
        while waiting and now - began < TURN_SECONDS:
            scored.append(score(waiting.popleft()))
            before, now = now, process_time()
            self._is_slow = now - before >= TURN_SECONDS
        return scored
