"""Deliveries wait in Postgres until a receiver has taken them, so none is lost in a crash."""

import secrets
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from sqlmodel import col, exists, select

from models import jsontext
from models.tables.base import now
from models.tables.webhooks import Delivery, Webhook
from services.core.database import Session, copy_rows, sql
from services.webhooks.messages import for_chat

# Seconds from each failed attempt to the next: about two days in all.
DELAYS = (1, 5, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 24 * 3600)
# An attempt whose worker died is made again after this many seconds.
LEASE = 30
KEPT = timedelta(days=7)


class Owed(NamedTuple):
    id: int
    message_id: str
    body: str
    attempts: int


class Attempt(NamedTuple):
    owed: Owed
    delivered: bool
    result: str


async def listeners(db: Session, environment_id: int, event: str) -> list[Webhook]:
    # The lock keeps a webhook from being deleted before its deliveries are written.
    query = select(Webhook).where(Webhook.environment_id == environment_id).with_for_update(read=True, key_share=True)
    return [webhook for webhook in await db.exec(query) if event in webhook.events]


async def emit(db: Session, environment_id: int, event: str, payloads: Iterable[dict[str, Any]]) -> None:
    """Call it in the transaction that makes the event true."""
    await enqueue(db, await listeners(db, environment_id, event), event, payloads)


async def enqueue(db: Session, webhooks: Sequence[Webhook], event: str, payloads: Iterable[dict[str, Any]]) -> None:
    if not webhooks:
        return
    moment = now()
    head = {"type": event, "timestamp": moment.isoformat()}
    bodies = (jsontext.dumps({**head, "data": data, **for_chat(event, data)}) for data in payloads)
    rows = (
        (webhook.id, f"msg_{secrets.token_hex(16)}", event, body, "pending", moment, moment)
        for body in bodies
        for webhook in webhooks
    )
    await copy_rows(db, "webhook_deliveries (webhook_id, message_id, event, body, status, created_at, due_at)", rows)


async def webhooks_with_work(db: Session) -> Sequence[int]:
    due = exists().where(col(Delivery.webhook_id) == Webhook.id, col(Delivery.due_at) <= now())
    return (await db.exec(select(Webhook.id).where(due))).all()


async def claim(db: Session, webhook_id: int, most: int) -> list[Owed]:
    query = """
        UPDATE webhook_deliveries
        SET attempts = attempts + 1, last_attempt_at = now(), due_at = now() + make_interval(secs => :lease)
        WHERE id = ANY(ARRAY(
            SELECT id FROM webhook_deliveries WHERE webhook_id = :webhook AND due_at <= now()
            ORDER BY due_at LIMIT :most FOR UPDATE SKIP LOCKED
        ))
        RETURNING id, message_id, body, attempts
    """
    return sorted(map(Owed._make, await sql(db, query, webhook=webhook_id, most=most, lease=LEASE)))


async def record(db: Session, attempts: Sequence[Attempt]) -> None:
    query = """
        UPDATE webhook_deliveries SET status = new.status, due_at = new.due_at, last_result = new.last_result
        FROM json_populate_recordset(NULL::webhook_deliveries, CAST(:rows AS json)) AS new
        WHERE webhook_deliveries.id = ANY(:ids) AND webhook_deliveries.id = new.id
            AND webhook_deliveries.attempts = new.attempts
    """
    rows = [_after(attempt) for attempt in attempts]
    await sql(db, query, rows=jsontext.dumps(rows), ids=[row["id"] for row in rows])


def _after(attempt: Attempt) -> dict[str, Any]:
    made = attempt.owed.attempts
    row = {"id": attempt.owed.id, "attempts": made, "last_result": attempt.result}
    if attempt.delivered or made > len(DELAYS):
        return row | {"status": "delivered" if attempt.delivered else "failed"}
    return row | {"status": "pending", "due_at": (now() + timedelta(seconds=DELAYS[made - 1])).isoformat()}


async def purge_some(db: Session) -> int:
    query = """
        DELETE FROM webhook_deliveries WHERE id = ANY(ARRAY(
            SELECT id FROM webhook_deliveries WHERE created_at < :before AND due_at IS NULL LIMIT 50000
        ))
    """
    return (await sql(db, query, before=now() - KEPT)).rowcount
