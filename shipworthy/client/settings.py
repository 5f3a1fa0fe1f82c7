"""An environment's settings: models, tokens and webhooks."""

from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

from shipworthy.client.transport import Editable, Resource, path

_SETTINGS = ("model", "api_base", "input_price", "output_price", "requests_per_minute")


class Model(Editable):
    name: str
    model: str
    api_base: str | None
    has_credentials: bool
    input_price: float | None
    output_price: float | None
    requests_per_minute: int | None
    created_at: str


class Models(Resource):
    def create(self, name: str, model: str, **settings: Any) -> Model:
        """`settings` are `api_base`, `api_key`, `input_price`, `output_price` and the like."""
        return self._call(Model, "POST", "/models", {"name": name, "model": model, **settings})

    def replace(self, name: str, model: str, *, etag: str | None = None, **settings: Any) -> Model:
        return self._call(Model, "PUT", path("models", name), {"model": model, **settings}, etag=etag)

    def change(self, name: str, *, etag: str | None = None, **changes: Any) -> Model:
        """Only what is given changes. `api_key=None` removes the key, and `options={}` the options."""
        stored: dict[str, Any] = dict(self.get(name))
        settings = {field: stored[field] for field in _SETTINGS} | changes
        return self.replace(name, etag=etag or stored["etag"], **settings)

    def get(self, name: str) -> Model:
        return self._call(Model, "GET", path("models", name))

    def list(self) -> Iterator[Model]:
        return self._http.pages("/models")


class Token(TypedDict):
    id: int
    name: str
    role: str
    owner: str | None
    created_at: str
    revoked_at: str | None


class IssuedToken(Token):
    token: str


class SignInLink(TypedDict):
    url: str
    expires_at: str


class Tokens(Resource):
    def create(self, name: str, role: str) -> IssuedToken:
        """Only this reply holds the `token` itself."""
        return self._call(IssuedToken, "POST", "/tokens", {"name": name, "role": role})

    def revoke(self, token_id: int) -> Token:
        return self._call(Token, "DELETE", path("tokens", token_id))

    def sign_in_link(self, page: str = "") -> SignInLink:
        """A link that signs a browser in as this client's admin token, once, and leads to `page`."""
        return self._call(SignInLink, "POST", "/sign-in-links", {"page": page})

    def list(self) -> Iterator[Token]:
        return self._http.pages("/tokens")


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
