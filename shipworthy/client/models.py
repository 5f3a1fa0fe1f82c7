"""The model registry."""

from collections.abc import Iterator
from typing import Any

from shipworthy.client.transport import Editable, Resource, path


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

    def get(self, name: str) -> Model:
        return self._call(Model, "GET", path("models", name))

    def list(self) -> Iterator[Model]:
        return self._http.pages("/models")
