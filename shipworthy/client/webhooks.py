"""Webhooks and their deliveries."""

from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

from shipworthy.client.transport import Editable, Resource, path


class Webhook(Editable):
    name: str
    url: str
    events: list[str]
    created_at: str


class WebhookWithSecret(Webhook):
    secret: str


class Delivery(TypedDict):
    id: int
    message_id: str
    event: str
    payload: Any
    status: str
    attempts: int
    last_attempt_at: str | None
    last_result: str | None
    next_attempt_at: str | None
    created_at: str


class Webhooks(Resource):
    def create(self, name: str, url: str, events: Sequence[str] | None = None) -> WebhookWithSecret:
        """Without `events`, those of runs and holds."""
        body = {"name": name, "url": url, **({"events": events} if events else {})}
        return self._call(WebhookWithSecret, "POST", "/webhooks", body)

    def get(self, name: str) -> Webhook:
        return self._call(Webhook, "GET", path("webhooks", name))

    def change(
        self, name: str, url: str | None = None, events: Sequence[str] | None = None, *, etag: str | None = None
    ) -> Webhook:
        return self._call(
            Webhook, "PATCH", path("webhooks", name), {"url": url, "events": events}, safe=True, etag=etag
        )

    def remove(self, name: str, *, etag: str | None = None) -> None:
        self._http.request("DELETE", path("webhooks", name), etag=etag)

    def renew_secret(self, name: str) -> WebhookWithSecret:
        return self._call(WebhookWithSecret, "POST", path("webhooks", name, "secret"))

    def ping(self, name: str) -> None:
        self._http.request("POST", path("webhooks", name, "ping"))

    def deliveries(self, name: str, status: str | None = None) -> Iterator[Delivery]:
        return self._http.pages(path("webhooks", name, "deliveries"), status=status)

    def retry(self, name: str, delivery: int) -> Delivery:
        return self._call(Delivery, "POST", path("webhooks", name, "deliveries", delivery, "retry"))

    def list(self) -> Iterator[Webhook]:
        return self._http.pages("/webhooks")
