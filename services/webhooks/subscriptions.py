"""Setting webhooks up, signing what they are sent, and seeing how their deliveries went.

Signatures follow the Standard Webhooks specification, so that its libraries can check ours.
"""

import base64
import hmac
import secrets
import time

from sqlmodel import col, select

from models import jsontext
from models.schemas.base import Page, Paging
from models.schemas.webhooks import CreatedWebhook, DeliveryView, NewWebhook, WebhookChange, WebhookView
from models.tables.base import now
from models.tables.webhooks import Delivery, Webhook
from services.core.caller import Caller, read_page
from services.core.errors import NotFound
from services.core.secrets import encrypt
from services.webhooks import outbox

PREFIX = "whsec_"


def new_secret() -> str:
    return PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def signed_headers(secret: str, message_id: str, body: str) -> dict[str, str]:
    timestamp = str(int(time.time()))
    key = base64.b64decode(secret.removeprefix(PREFIX))
    signature = base64.b64encode(hmac.digest(key, f"{message_id}.{timestamp}.{body}".encode(), "sha256")).decode()
    return {"webhook-id": message_id, "webhook-timestamp": timestamp, "webhook-signature": f"v1,{signature}"}


async def create_webhook(caller: Caller, request: NewWebhook) -> CreatedWebhook:
    return renew_secret(await caller.create(Webhook, **request.model_dump()))


def renew_secret(webhook: Webhook) -> CreatedWebhook:
    secret = new_secret()
    webhook.encrypted_secret = encrypt({"secret": secret})
    return CreatedWebhook(**webhook.model_dump(), secret=secret)


async def change_webhook(caller: Caller, name: str, change: WebhookChange) -> WebhookView:
    webhook = await caller.find(Webhook, name, locked=True)
    webhook.sqlmodel_update(change.model_dump(exclude_none=True))
    return await view(caller, webhook)


async def view(caller: Caller, webhook: Webhook) -> WebhookView:
    tried = select(Delivery).where(Delivery.webhook_id == webhook.id, Delivery.attempts > 0)
    # Only the newest are read, since a busy webhook has millions.
    newest = await caller.db.exec(tried.order_by(col(Delivery.id).desc()).limit(20))
    last = max(newest, key=lambda each: each.last_attempt_at or each.created_at, default=None)
    return WebhookView(
        **webhook.model_dump(), problem=last.last_result if last and last.status != "delivered" else None
    )


async def list_webhooks(caller: Caller, paging: Paging) -> Page[WebhookView]:
    rows, cursor = await read_page(caller.db, caller.own(Webhook), Webhook.id, paging)
    return Page(items=[await view(caller, row) for row in rows], next=cursor)


async def ping(caller: Caller, name: str) -> None:
    await outbox.enqueue(caller.db, [await caller.find(Webhook, name, locked=True)], "ping", [{"webhook": name}])


async def list_deliveries(caller: Caller, name: str, status: str | None, paging: Paging) -> Page[DeliveryView]:
    query = select(Delivery).where(Delivery.webhook_id == (await caller.find(Webhook, name)).id)
    if status is not None:
        query = query.where(Delivery.status == status)
    rows, cursor = await read_page(caller.db, query, Delivery.id, paging, newest_first=True)
    return Page(items=[_view(row) for row in rows], next=cursor)


async def send_again(caller: Caller, name: str, delivery_id: int) -> DeliveryView:
    query = select(Delivery).filter_by(webhook_id=(await caller.find(Webhook, name)).id, id=delivery_id)
    delivery = (await caller.db.exec(query.with_for_update())).first()
    if delivery is None:
        raise NotFound(f"The webhook {name!r} has no delivery {delivery_id}.")
    delivery.status, delivery.due_at = "pending", now()
    return _view(delivery)


def _view(delivery: Delivery) -> DeliveryView:
    payload = jsontext.stored(delivery.body)
    return DeliveryView(**delivery.model_dump(), payload=payload, next_attempt_at=delivery.due_at)
