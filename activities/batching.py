"""Group commit: rows that arrive while one commit is under way share the next."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Row = TypeVar("Row")
Result = TypeVar("Result")

LARGEST_BATCH_BYTES = 16 * 2**20


class Batcher(Generic[Row, Result]):
    def __init__(self, write: Callable[[list[Row]], Awaitable[Result]], size_of: Callable[[Row], int]) -> None:
        self._write = write
        self._size_of = size_of
        self._waiting: list[tuple[Row, asyncio.Future[Result]]] = []
        self._writer: asyncio.Task[None] | None = None

    def submit(self, row: Row) -> asyncio.Future[Result]:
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

    def _next_batch(self) -> list[tuple[Row, asyncio.Future[Result]]]:
        size = count = 0
        while count < len(self._waiting) and size < LARGEST_BATCH_BYTES:
            size, count = size + self._size_of(self._waiting[count][0]), count + 1
        batch, self._waiting = self._waiting[:count], self._waiting[count:]
        return batch


def _awaited(batch: list[tuple[Row, asyncio.Future[Result]]]) -> list[asyncio.Future[Result]]:
    return [committed for _, committed in batch if not committed.cancelled()]
