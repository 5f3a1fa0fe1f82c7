"""Waking another process at once. A signal can be missed, so whoever waits for one also looks now and then."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import psycopg

from services.database import Session, connect, sql

REPLIES = "replies"
LOOK_SECONDS = 0.5

_waiting: dict[asyncio.Event, str] = {}


def calls_for(endpoint_id: int) -> str:
    return f"calls {endpoint_id}"


async def send(db: Session, topic: str) -> None:
    """It goes out when the transaction commits."""
    await sql(db, "SELECT pg_notify('relay', :topic)", topic=topic)


@contextmanager
def subscribed(topic: str, event: asyncio.Event) -> Iterator[None]:
    _listener()
    _waiting[event] = topic
    try:
        yield
    finally:
        del _waiting[event]


async def wait(event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(LOOK_SECONDS):
            await event.wait()
    event.clear()


@cache
def _listener() -> asyncio.Task[None]:
    return asyncio.create_task(_listen())


async def _listen() -> None:
    while True:
        with suppress(psycopg.Error):
            async with await connect() as connection:
                await connection.set_autocommit(True)
                await connection.execute("LISTEN relay")
                async for signal in connection.notifies():
                    for event, topic in _waiting.items():
                        if topic == signal.payload:
                            event.set()
        await asyncio.sleep(1)
