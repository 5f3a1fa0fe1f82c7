"""Transactions on the one Postgres, and bringing its schema up to date."""

import asyncio
import logging
import select
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import CursorResult, Dialect, ExceptionContext, Row, TextClause, event, exc, text
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlalchemy.pool import ConnectionPoolEntry
from sqlmodel import SQLModel
from sqlmodel.ext.asyncio.session import AsyncSession

from models import migrations
from runtime.notices import Notice
from runtime.settings import settings
from services.core import shares

Session = AsyncSession
T = TypeVar("T")
log = logging.getLogger(__name__)
# Postgres is down, restarting, failing over or out of disk, or every connection is busy. See also `is_over_limit`.
OUTAGES = (
    *(exc.OperationalError, exc.InterfaceError, exc.TimeoutError),
    *(psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction),
)
# The SQLSTATEs, or their classes, of work that met a limit of time, memory or size. It is likely to meet it again.
_OVER_LIMIT = ("57014", "55P03", "25P04", "53200", "53400", "54")
TRIES_OVER_LIMIT = 3
PING_AFTER_SECONDS = 1
# libpq keeps a buffer for the largest message that it ever sent, so a connection that sent more is not pooled again.
LARGE_VALUE = 4 * 2**20
# libpq's settings, unless the URL has its own. A server that vanishes without a word is noticed within half a minute,
# a firewall never sees an idle connection, and of several hosts the one that takes writes is chosen.
_DEFAULTS: dict[str, Any] = {
    "connect_timeout": 5,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "target_session_attrs": "read-write",
}


async def connect() -> psycopg.AsyncConnection[Any]:
    given: dict[str, Any] = conninfo_to_dict(settings().database_url.get_secret_value())
    # A prepared statement keeps the plan it got while a table was small, long after the table has grown.
    return await psycopg.AsyncConnection.connect(prepare_threshold=None, **(_DEFAULTS | given))


@cache
def engine() -> AsyncEngine:
    made = create_async_engine(
        "postgresql+psycopg://",
        async_creator=connect,
        poolclass=shares.SharedPool,
        pool_size=10,
        max_overflow=10,
        hide_parameters=True,
    )
    event.listen(made.sync_engine, "checkin", shares.give_back)
    event.listen(made.sync_engine, "detach", shares.give_back)
    event.listen(made.sync_engine, "checkin", _note_return)
    event.listen(made.sync_engine, "checkout", partial(_require_alive, made.dialect))
    event.listen(made.sync_engine, "handle_error", _as_outage)
    return made


def _note_return(_: Any, entry: ConnectionPoolEntry) -> None:
    entry.info["returned"] = time.monotonic()
    if entry.info.pop("sent_much", False):
        entry.close()


def _require_alive(dialect: Dialect, connection: Any, entry: ConnectionPoolEntry, _: Any) -> None:
    """Has the pool replace a connection that was closed while it was idle, or whose server became a standby.

    The pool's own `pre_ping` would add a round trip to every transaction. A busy connection is asked only if its
    server has sent something unasked, as it does when it closes one.
    """
    if "returned" not in entry.info:
        return
    link = connection.driver_connection.pgconn
    try:
        unasked = select.poll()
        unasked.register(link.socket, select.POLLIN)
        if unasked.poll(0) or time.monotonic() - entry.info["returned"] > PING_AFTER_SECONDS:
            dialect.do_ping(connection)
    except psycopg.Error:
        raise exc.InvalidatePoolError from None
    if link.parameter_status(b"default_transaction_read_only") == b"on":
        raise exc.InvalidatePoolError


def _as_outage(context: ExceptionContext) -> exc.OperationalError | None:
    """A server that refuses writes has been failed over from, and one that ends a session may give any error."""
    cause = context.original_exception
    if isinstance(cause, psycopg.errors.ReadOnlySqlTransaction):
        context.is_disconnect = True
    if context.is_disconnect and isinstance(cause, psycopg.Error):
        return exc.OperationalError(None, None, cause, connection_invalidated=True)
    return None


def is_over_limit(outage: Exception) -> bool:
    """Whether Postgres is there, and gave up on this work, as it does at a `statement_timeout`."""
    return (getattr(getattr(outage, "orig", outage), "sqlstate", None) or "").startswith(_OVER_LIMIT)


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
    """Run `work` in a transaction, again and again while Postgres is away. It must be safe to repeat.

    Work that Postgres itself gives up on is tried only a few times.
    """
    delay, over_limit = 0.1, 0
    while True:
        try:
            async with transaction() as db:
                return await work(db)
        except OUTAGES as outage:
            over_limit += is_over_limit(outage)
            if over_limit == TRIES_OVER_LIMIT:
                raise
            if delay >= 2:
                log.warning("Waiting for Postgres: %s", getattr(outage, "orig", outage))
        await asyncio.sleep(delay)
        delay = min(delay * 2, 2)


@lru_cache(maxsize=512)
def _statement(source: str) -> TextClause:
    return text(source)


async def sql(db: Session, source: str, **values: Any) -> CursorResult[*tuple[Any, ...]]:
    """Plain SQL with `:name` parameters, for work on many rows. It does not flush the session's pending objects."""
    connection = await db.connection()
    if any(isinstance(value, str) and len(value) > LARGE_VALUE for value in values.values()):
        connection.info["sent_much"] = True
    return await connection.execute(_statement(source), values)


async def sql_in_parts(db: Session, source: str, **values: Any) -> AsyncIterator[Sequence[Row[Any]]]:
    """`sql`, for more small rows than should be held at once. Postgres keeps the rest, behind a cursor."""
    async with (await db.connection()).stream(_statement(source), values) as result:
        async for rows in result.partitions(5000):
            yield rows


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
