"""Evals and the fit check."""

from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

from shipworthy.client.transport import Editable, Resource, path


class Eval(Editable):
    name: str
    title: str | None
    agent: str
    capability: str
    dataset: str
    evaluators: list[str]
    mapping: dict[str, Any] | None
    repeats: int
    live_tools: bool
    require: dict[str, Any] | None
    created_at: str


class Fit(TypedDict):
    version: int
    status: str
    items: int
    misfits: int
    needs_fix: list[dict[str, Any]]


class Evals(Resource):
    def create(self, name: str, agent: str, dataset: str, evaluators: Sequence[str], **settings: Any) -> Eval:
        """`settings` are `capability`, `mapping`, `repeats`, `title`, `live_tools` and `require`."""
        body = {"name": name, "agent": agent, "dataset": dataset, "evaluators": evaluators, **settings}
        return self._call(Eval, "POST", "/evals", body)

    def get(self, name: str) -> Eval:
        return self._call(Eval, "GET", path("evals", name))

    def change(self, name: str, *, etag: str | None = None, **changes: Any) -> Eval:
        return self._call(Eval, "PATCH", path("evals", name), changes, etag=etag)

    def fit(self, name: str, version: int | None = None) -> Fit:
        return self._call(Fit, "GET", path("evals", name, "fit"), version=version)

    def list(self) -> Iterator[Eval]:
        return self._http.pages("/evals")
