"""An environment's settings: models, tokens and webhooks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from shipworthy.client.catalog import Catalog
from shipworthy.client.transport import Resource, given

if TYPE_CHECKING:
    from shipworthy.client import schemas


_SETTINGS = ("model", "api_base", "input_price", "cached_input_price", "output_price", "requests_per_minute")


class Models(Catalog["schemas.ModelView"]):
    _route = "models"

    def create(self, name: str, model: str, **settings: Any) -> schemas.ModelView:
        """`settings` are `api_base`, `api_key`, `input_price`, `output_price` and the like."""
        return self._post("models", body={"name": name, "model": model, **settings})

    def replace(self, name: str, model: str, *, etag: str | None = None, **settings: Any) -> schemas.ModelView:
        return self._put("models", name, body={"model": model, **settings}, etag=etag)

    def change(self, name: str, *, etag: str | None = None, **changes: Any) -> schemas.ModelView:
        """Only what is given changes. `api_key=None` removes the key, and `options={}` the options."""
        stored: dict[str, Any] = dict(self.get(name))
        settings = {field: stored[field] for field in _SETTINGS} | changes
        return self.replace(name, etag=etag or stored["etag"], **settings)


class Tokens(Resource):
    def create(self, name: str, role: str) -> schemas.IssuedToken:
        """Only this reply holds the `token` itself."""
        return self._post("tokens", body={"name": name, "role": role})

    def revoke(self, token_id: int) -> schemas.TokenView:
        return self._delete("tokens", token_id)

    def sign_in_link(self, page: str = "") -> schemas.IssuedLink:
        """A link that signs a browser in as this client's admin token, once, and leads to `page`."""
        return self._post("sign-in-links", body={"page": page})

    def list(self) -> Iterator[schemas.TokenView]:
        return self._list("tokens")


class People(Resource):
    """The people who have a role in the environment, and the invitations that are open."""

    def invite(self, name: str, role: str) -> schemas.IssuedLink:
        """Only this reply holds the link, which is for you to send."""
        return self._post("invitations", body={"name": name, "role": role})

    def invitations(self) -> Iterator[schemas.InvitationView]:
        return self._list("invitations")

    def withdraw(self, invitation: int) -> None:
        self._delete("invitations", invitation)

    def set_role(self, person: int, role: str, *, etag: str | None = None) -> schemas.PersonView:
        """Those of their tokens that give more than the new role are revoked."""
        return self._patch("people", person, body={"role": role}, etag=etag)

    def reset_link(self, person: int) -> schemas.IssuedLink:
        return self._post("people", person, "reset-link")

    def remove(self, person: int, *, etag: str | None = None) -> None:
        self._delete("people", person, etag=etag)

    def list(self) -> Iterator[schemas.PersonView]:
        return self._list("people")


class Webhooks(Resource):
    def create(self, name: str, url: str, events: Sequence[str] | None = None) -> schemas.CreatedWebhook:
        """Without `events`, it gets those of runs, holds and alerts."""
        return self._post("webhooks", body=given(name=name, url=url, events=events or None))

    def get(self, name: str) -> schemas.WebhookView:
        return self._get("webhooks", name)

    def change(
        self, name: str, url: str | None = None, events: Sequence[str] | None = None, *, etag: str | None = None
    ) -> schemas.WebhookView:
        return self._patch("webhooks", name, body={"url": url, "events": events}, safe=True, etag=etag)

    def remove(self, name: str, *, etag: str | None = None) -> None:
        self._delete("webhooks", name, etag=etag)

    def renew_secret(self, name: str) -> schemas.CreatedWebhook:
        return self._post("webhooks", name, "secret")

    def ping(self, name: str) -> None:
        self._post("webhooks", name, "ping")

    def deliveries(self, name: str, status: str | None = None) -> Iterator[schemas.DeliveryView]:
        return self._list("webhooks", name, "deliveries", status=status)

    def retry(self, name: str, delivery: int) -> schemas.DeliveryView:
        return self._post("webhooks", name, "deliveries", delivery, "retry")

    def list(self) -> Iterator[schemas.WebhookView]:
        return self._list("webhooks")
