"""The model registry."""

from collections.abc import Iterator
from typing import Any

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
