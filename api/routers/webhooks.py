"""Webhooks. Only admins see them, since a receiver's URL is often a secret in itself."""

from api.auth import Admin
from api.routes import Paged, PathId, edits, make_router
from models.enums import DeliveryStatus
from models.schemas.base import Page
from models.schemas.webhooks import CreatedWebhook, DeliveryView, NewWebhook, WebhookChange, WebhookView
from models.tables.webhooks import Webhook
from services.webhooks import subscriptions

router = make_router("Webhooks", "/webhooks")


@router.post("", status_code=201)
async def create_webhook(caller: Admin, body: NewWebhook) -> CreatedWebhook:
    return await subscriptions.create_webhook(caller, body)


@router.get("")
async def list_webhooks(caller: Admin, paging: Paged) -> Page[WebhookView]:
    return await subscriptions.list_webhooks(caller, paging)


@router.get("/{webhook}")
async def get_webhook(caller: Admin, webhook: str) -> WebhookView:
    return await subscriptions.view(caller, await caller.find(Webhook, webhook))


@router.patch("/{webhook}")
@edits(get_webhook, locks=Webhook)
async def change_webhook(caller: Admin, webhook: str, body: WebhookChange) -> WebhookView:
    """Deliveries that are still pending go to the new URL."""
    return await subscriptions.change_webhook(caller, webhook, body)


@router.delete("/{webhook}", status_code=204)
@edits(get_webhook, locks=Webhook)
async def remove_webhook(caller: Admin, webhook: str) -> None:
    """Its deliveries go with it, pending ones too."""
    await caller.db.delete(await caller.find(Webhook, webhook, locked=True))


@router.post("/{webhook}/secret")
async def renew_webhook_secret(caller: Admin, webhook: str) -> CreatedWebhook:
    """Every attempt from now on is signed with a new secret."""
    return subscriptions.renew_secret(await caller.find(Webhook, webhook, locked=True))


@router.post("/{webhook}/ping", status_code=204)
async def ping_webhook(caller: Admin, webhook: str) -> None:
    """Sends a `ping` event, to try the receiver."""
    await subscriptions.ping(caller, webhook)


@router.get("/{webhook}/deliveries")
async def list_deliveries(
    caller: Admin, webhook: str, paging: Paged, status: DeliveryStatus | None = None
) -> Page[DeliveryView]:
    """Those of the last seven days, newest first."""
    return await subscriptions.list_deliveries(caller, webhook, status, paging)


@router.post("/{webhook}/deliveries/{delivery}/retry")
async def retry_delivery(caller: Admin, webhook: str, delivery: PathId) -> DeliveryView:
    """Sends it again now, under the same message id."""
    return await subscriptions.send_again(caller, webhook, delivery)
