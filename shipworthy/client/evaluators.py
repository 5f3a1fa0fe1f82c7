"""Evaluators."""

from collections.abc import Iterator
from typing import Any

from shipworthy.client.agents import Endpoint
from shipworthy.client.transport import Editable, Resource, path


class Evaluator(Editable):
    name: str
    kind: str
    version: int
    config: dict[str, Any]
    created_at: str


class Evaluators(Resource):
    def create(self, name: str, kind: str, config: dict[str, Any]) -> Evaluator:
        return self._call(Evaluator, "POST", "/evaluators", {"name": name, "kind": kind, "config": config})

    def get(self, name: str) -> Evaluator:
        return self._call(Evaluator, "GET", path("evaluators", name))

    def change(self, name: str, config: dict[str, Any], *, etag: str | None = None) -> Evaluator:
        return self._call(Evaluator, "PATCH", path("evaluators", name), {"config": config}, etag=etag)

    def announce(
        self, name: str, image: str, url: str, headers: dict[str, str], ttl: int, stalled: float | None = None
    ) -> Endpoint:
        """Say where a `code` evaluator's image answers for the next `ttl` seconds."""
        body = {"image": image, "url": url, "headers": headers, "ttl": ttl, "stalled": stalled}
        return self._call(Endpoint, "PUT", path("evaluators", name, "endpoints"), body)

    def withdraw(self, name: str, endpoint: int) -> None:
        self._http.try_once("DELETE", path("evaluators", name, "endpoints", endpoint))

    def list(self) -> Iterator[Evaluator]:
        return self._http.pages("/evaluators")
