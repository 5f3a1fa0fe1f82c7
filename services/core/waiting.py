"""Waiting for work to end. All who wait for one kind of work share a query, so that a crowd costs as much as one."""

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from services.core.database import Session, commit, sql, transaction

Key = TypeVar("Key", bound=Hashable)
SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 0.25


class _Waiter(NamedTuple):
    key: Any
    began: float


class Watch(Generic[Key]):
    """`going_on` is given the keys that anyone waits for, and gives back those whose work has not ended."""

    def __init__(self, going_on: Callable[[Session, list[Key]], Awaitable[Iterable[Key]]]) -> None:
        self._going_on = going_on
        self._waiters: dict[asyncio.Future[None], _Waiter] = {}
        self._looking: asyncio.Task[None] | None = None
        self._joined = asyncio.Event()

    async def wait(self, db: Session, key: Key, seconds: float) -> None:
        """Until the work has ended, or for `seconds`. It commits `db`, and so holds no connection meanwhile."""
        if seconds <= 0:
            return
        await commit(db)
        ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters[ended] = _Waiter(key, time.monotonic())
        self._joined.set()
        if self._looking is None or self._looking.done():
            # It works for everyone, so it takes nothing over from this request, such as its share of connections.
            self._looking = asyncio.create_task(self._keep_looking(), context=contextvars.Context())
        try:
            if (await asyncio.wait([ended], timeout=seconds))[0]:
                ended.result()
        finally:
            self._waiters.pop(ended, None)

    async def _keep_looking(self) -> None:
        """Less often as the newest wait grows older."""
        self._joined = asyncio.Event()
        while self._waiters:
            waited = time.monotonic() - next(reversed(self._waiters.values())).began
            self._joined.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(waited / 50, LONGEST_PAUSE - SHORTEST_PAUSE)):
                    await self._joined.wait()
            await asyncio.sleep(SHORTEST_PAUSE)
            await self._look(dict(self._waiters))

    async def _look(self, waiters: dict[asyncio.Future[None], _Waiter]) -> None:
        try:
            async with transaction() as db:
                going_on = set(await self._going_on(db, list({each.key for each in waiters.values()})))
        except Exception as problem:
            for ended in waiters:
                if self._waiters.pop(ended, None) is not None:
                    ended.set_exception(problem)
            return
        for ended, waiter in waiters.items():
            if waiter.key not in going_on and self._waiters.pop(ended, None) is not None:
                ended.set_result(None)


def status_watch(table: str, key: str = "id", status: str = "running") -> Watch[Any]:
    """For the rows of a table, while they have this status."""
    query = f"SELECT {key} FROM {table} WHERE {key} = ANY(:keys) AND status = '{status}'"

    async def going_on(db: Session, keys: list[Any]) -> Iterable[Any]:
        return (await sql(db, query, keys=keys)).scalars()

    return Watch(going_on)
