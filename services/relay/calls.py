"""The mailbox between workers and connections. Each step is safe to repeat.

A signal wakes the other side at once. It can be missed, so whoever waits for one also looks now and then.
"""

import asyncio
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import psycopg

from models.schemas.gateway import CallReply
from services.core.database import Session, connect, sql
from services.core.secrets import decrypt, encrypt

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


@dataclass(frozen=True)
class Call:
    id: str
    endpoint_id: int
    request: dict[str, Any] = field(repr=False)
    grace: float
    # How long it may take in all, however often its host comes and goes.
    seconds: float


async def post(db: Session, calls: Sequence[Call]) -> None:
    query = """
        INSERT INTO relay_calls (id, endpoint_id, state, encrypted_request, grace, deadline)
        SELECT id, endpoint, 'queued', request, grace, now() + make_interval(secs => seconds)
        FROM json_to_recordset(CAST(:calls AS json))
            AS given (id text, endpoint bigint, request text, grace float, seconds float)
        ON CONFLICT DO NOTHING
    """
    if calls:
        rows = [vars(call) | {"endpoint": call.endpoint_id, "request": encrypt(call.request)} for call in calls]
        await sql(db, query, calls=json.dumps(rows))
    for endpoint_id in {call.endpoint_id for call in calls}:
        await send(db, calls_for(endpoint_id))


async def discard(db: Session, ids: Collection[str]) -> None:
    """A host that is still working on one of them is told to stop."""
    if ids:
        await sql(db, "DELETE FROM relay_calls WHERE id = ANY(:ids)", ids=list(ids))


async def ended(db: Session, ids: Collection[str]) -> dict[str, CallReply]:
    """What has become of these calls. One whose host is away counts as not delivered only if it was never sent."""
    give_up = """
        UPDATE relay_calls call SET state = CASE state WHEN 'queued' THEN 'withdrawn' ELSE 'lost' END
        WHERE id = ANY(:ids) AND state IN ('queued', 'sent') AND (deadline < now() OR NOT EXISTS (
            SELECT FROM relays WHERE endpoint_id = call.endpoint_id
            AND connected_until + make_interval(secs => CASE call.state WHEN 'sent' THEN grace ELSE 0 END) > now()
        ))
    """
    await sql(db, give_up, ids=list(ids))
    rows = await sql(db, "SELECT id, state, encrypted_reply FROM relay_calls WHERE id = ANY(:ids)", ids=list(ids))
    found = {row.id: row for row in rows}
    replies = {}
    for call_id in ids:
        state = found[call_id].state if call_id in found else "lost"
        if state == "answered":
            replies[call_id] = CallReply.model_construct(**decrypt(found[call_id].encrypted_reply))
        elif state in ("withdrawn", "lost"):
            replies[call_id] = CallReply(type="reply", id=call_id, outcome="lost" if state == "lost" else "away")
    return replies


async def open_ids(db: Session, endpoint_id: int) -> set[str]:
    query = """
        SELECT id FROM relay_calls WHERE endpoint_id = :endpoint AND state IN ('queued', 'sent') AND deadline > now()
    """
    return set((await sql(db, query, endpoint=endpoint_id)).scalars())


async def take(db: Session, ids: Collection[str]) -> dict[str, dict[str, Any]]:
    """The requests to send. This must commit first, so that no worker takes one of them for undelivered."""
    query = """
        UPDATE relay_calls SET state = 'sent' WHERE id = ANY(:ids) AND state IN ('queued', 'sent')
        RETURNING id, encrypted_request
    """
    return {row.id: decrypt(row.encrypted_request) for row in await sql(db, query, ids=list(ids))} if ids else {}


async def answer(db: Session, endpoint_id: int, replies: Sequence[CallReply]) -> None:
    query = """
        UPDATE relay_calls SET state = 'answered', encrypted_reply = reply
        FROM unnest(CAST(:ids AS text[]), CAST(:replies AS text[])) AS given (call_id, reply)
        WHERE id = call_id AND endpoint_id = :endpoint AND state = 'sent'
    """
    if replies:
        encrypted = [encrypt(reply.model_dump()) for reply in replies]
        await sql(db, query, endpoint=endpoint_id, ids=[reply.id for reply in replies], replies=encrypted)
        await send(db, REPLIES)
