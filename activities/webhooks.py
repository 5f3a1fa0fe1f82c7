"""Sending what the outbox holds. A workflow for each event would cost far more than the event itself."""

import asyncio
import logging

import aiohttp

from activities.targets.http import session
from models.tables.webhooks import Webhook
from services.core.database import transaction, with_db_retry
from services.core.secrets import decrypt
from services.webhooks import outbox, subscriptions
from services.webhooks.outbox import Attempt, Owed

AT_ONCE = 20
TIMEOUT = aiohttp.ClientTimeout(total=15)
log = logging.getLogger(__name__)

# One task for each webhook, so that a slow receiver holds up no other.
_senders: dict[int, asyncio.Task[None]] = {}


async def send_webhooks() -> None:
    async with transaction() as db:
        owed = await outbox.webhooks_with_work(db)
    for webhook_id in set(owed) - _senders.keys():
        _senders[webhook_id] = asyncio.create_task(_send_all(webhook_id))


async def _send_all(webhook_id: int) -> None:
    try:
        while await _send_some(webhook_id):
            pass
    except Exception as problem:
        log.warning("Sending to webhook %s stopped, and will be taken up again: %r", webhook_id, problem)
    finally:
        del _senders[webhook_id]


async def _send_some(webhook_id: int) -> bool:
    async with transaction() as db:
        webhook, claimed = await db.get(Webhook, webhook_id), await outbox.claim(db, webhook_id, AT_ONCE)
    if webhook is None or not claimed:
        return False
    secret = decrypt(webhook.encrypted_secret)["secret"]
    attempts = await asyncio.gather(*(_send(webhook.url, secret, owed) for owed in claimed))
    await with_db_retry(lambda db: outbox.record(db, attempts))
    # A receiver that takes nothing is left alone until the next round.
    return any(attempt.delivered for attempt in attempts)


async def _send(url: str, secret: str, owed: Owed) -> Attempt:
    headers = {"Content-Type": "application/json", **subscriptions.signed_headers(secret, owed.message_id, owed.body)}
    try:
        async with session().post(url, data=owed.body, headers=headers, timeout=TIMEOUT, allow_redirects=False) as sent:
            note = "; redirects are not followed" if 300 <= sent.status < 400 else ""
            return Attempt(owed, 200 <= sent.status < 300, f"Answered {sent.status}{note}.")
    except TimeoutError:
        return Attempt(owed, False, f"No answer within {TIMEOUT.total:g} seconds.")
    except (aiohttp.ClientError, ValueError) as problem:
        return Attempt(owed, False, f"Could not be reached ({type(problem).__name__}).")
