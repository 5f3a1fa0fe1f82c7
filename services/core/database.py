"""Transactions on the one Postgres, and bringing its schema up to date."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import cache, lru_cache
from typing import Any, TypeVar

import psycopg
from sqlalchemy import CursorResult, TextClause, exc, text
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlmodel import SQLModel
from sqlmodel.ext.asyncio.session import AsyncSession

from models import migrations
from runtime.notices import Notice
from runtime.settings import settings

Session = AsyncSession
T = TypeVar("T")
log = logging.getLogger(__name__)
# Postgres is down, restarting or out of disk, or every connection is busy.
OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, psycopg.OperationalError)


async def connect() -> psycopg.AsyncConnection[Any]:
    # A prepared statement keeps the plan it got while a table was small, long after the table has grown.
    url = settings().database_url.get_secret_value()
    return await psycopg.AsyncConnection.connect(url, prepare_threshold=None, connect_timeout=5)


@cache
def engine() -> AsyncEngine:
    return create_async_engine(
        "postgresql+psycopg://", async_creator=connect, pool_size=10, max_overflow=10, hide_parameters=True
    )


@asynccontextmanager
async def transaction() -> AsyncIterator[Session]:
    """Commit at the end of the block, or roll back if it raises. Never hold one across a call to an agent or model."""
    async with AsyncSession(engine(), expire_on_commit=False) as db:
        yield db
        await commit(db)


async def commit(db: Session) -> None:
    """Also gives the connection back, and does what was put off until now."""
    await db.commit()
    for action in db.info.pop("after_commit", ()):
        await action()


def after_commit(db: Session, action: Callable[[], Awaitable[None]]) -> None:
    """Run `action` once the transaction has committed. A crash can lose it, so something must also catch up."""
    db.info.setdefault("after_commit", []).append(action)


async def with_db_retry(work: Callable[[Session], Awaitable[T]]) -> T:
    """Run `work` in a transaction, again and again while Postgres is away. It must be safe to repeat."""
    delay = 0.1
    while True:
        try:
            async with transaction() as db:
                return await work(db)
        except OUTAGES as outage:
            if delay >= 2:
                log.warning("Waiting for Postgres: %s", getattr(outage, "orig", outage))
        await asyncio.sleep(delay)
        delay = min(delay * 2, 2)


async def wait_while(db: Session, going_on: Callable[[], Awaitable[bool]], seconds: float) -> None:
    """Look again, less often as time passes, for at most `seconds`. It holds no connection while it sleeps."""
    began = time.monotonic()
    while (waited := time.monotonic() - began) < seconds:
        await commit(db)
        await asyncio.sleep(min(0.02 + waited / 50, 0.25, seconds - waited))
        if not await going_on():
            return


@lru_cache(maxsize=512)
def _statement(source: str) -> TextClause:
    return text(source)


async def sql(db: Session, source: str, **values: Any) -> CursorResult[*tuple[Any, ...]]:
    """Plain SQL with `:name` parameters, for work on many rows. It does not flush the session's pending objects."""
    return await (await db.connection()).execute(_statement(source), values)


async def copy_rows(db: Session, table_and_columns: str, rows: Iterable[Sequence[Any]]) -> None:
    """Insert many rows with COPY, inside the session's transaction."""
    pooled = await (await db.connection()).get_raw_connection()
    connection: Any = pooled.driver_connection
    async with connection.cursor() as cursor, cursor.copy(f"COPY {table_and_columns} FROM STDIN") as copy:
        for row in rows:
            await copy.write_row(row)


def copy_statement(table: type[SQLModel], changed: dict[str, str]) -> str:
    """The start of a statement that copies the rows named `old`, with the SQL in `changed` for those columns."""
    values = {name: changed.get(name, f"old.{name}") for name in table.model_fields}
    return f"INSERT INTO {table.__tablename__} ({', '.join(values)}) SELECT {', '.join(values.values())}"


async def lock(db: Session, name: str) -> None:
    """Wait for a lock on `name`, held until the transaction ends."""
    await sql(db, "SELECT pg_advisory_xact_lock(hashtextextended(:name, 0))", name=name)


def int_array(numbers: Iterable[int]) -> str:
    """For `CAST(:name AS int[])`. Quicker than the driver, which adapts a list value by value."""
    return "{" + ",".join(map(str, numbers)) + "}"


async def migrate() -> None:
    """Bring the schema up to date, and have the supervisor say so. Waits for Postgres if it is not up yet."""

    async def upgrade(db: Session) -> None:
        await (await db.connection()).run_sync(migrations.upgrade, Notice.MIGRATING.send)

    await with_db_retry(upgrade)
    Notice.MIGRATED.send()
