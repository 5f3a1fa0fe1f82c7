"""Each user's share of what a process has little of: connections to Postgres, and turns at reading files."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import AsyncAdaptedQueuePool, PoolProxiedConnection, exc
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.util import await_only

# Of the pool's 20.
CONNECTIONS_EACH = 12
current_user: ContextVar[Hashable | None] = ContextVar("current_user", default=None)
"""Whom this task works for: a request's token or browser session. The server's own work has none."""


class Shares:
    """A semaphore for each user, kept while anyone holds it or waits for it."""

    def __init__(self, each: int) -> None:
        self._each = each
        self._semaphores: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    def own(self) -> asyncio.Semaphore:
        return self._semaphores.setdefault(current_user.get(), asyncio.Semaphore(self._each))


class Turns:
    """So many at once, and one for each user. So a user's many jobs never stand in line ahead of another's."""

    def __init__(self, at_once: int) -> None:
        self._all, self._shares = asyncio.Semaphore(at_once), Shares(1)

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        async with self._shares.own(), self._all:
            yield


_connections = Shares(CONNECTIONS_EACH)


class SharedPool(AsyncAdaptedQueuePool):
    """A user who holds `CONNECTIONS_EACH` waits for one of those. `give_back` must hear of each that returns."""

    def connect(self) -> PoolProxiedConnection:
        if current_user.get() is None:
            return super().connect()
        share = _connections.own()
        await_only(self._wait_for(share))
        try:
            connection = super().connect()
        except BaseException:
            share.release()
            raise
        assert connection.record_info is not None
        connection.record_info["share"] = share
        return connection

    async def _wait_for(self, share: asyncio.Semaphore) -> None:
        try:
            async with asyncio.timeout(self.timeout()):
                await share.acquire()
        except TimeoutError:
            raise exc.TimeoutError("One user's requests hold all the connections that they may.") from None


def give_back(_: Any, entry: ConnectionPoolEntry) -> None:
    if entry.record_info and (share := entry.record_info.pop("share", None)):
        share.release()
