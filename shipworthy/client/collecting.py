"""From production runs to a dataset's items."""

from collections.abc import Iterator
from typing import Any, TypedDict

from shipworthy.client.datasets import Item
from shipworthy.client.transport import Editable, Resource, path


class CollectRule(Editable):
    agent: str
    capability: str
    when: str
    to: str


class CollectedRun(TypedDict):
    id: int
    run: str
    input: Any
    expected: Any
    metadata: Any
    recorded_holds: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    problems: list[str]
    created_at: str


class Collecting(Resource):
    def add_run(self, dataset: str, run_id: str, **edits: Any) -> Item:
        """`edits` replace the run's `input`, `expected` or `metadata`."""
        return self._call(Item, "POST", path("datasets", dataset, "runs"), {"run": run_id, **edits})

    def set_rule(self, dataset: str, agent: str, *, etag: str | None = None, **rule: str) -> CollectRule:
        """`rule` takes `capability`, `when` (decided, edited) and `to` (candidates, draft)."""
        return self._call(
            CollectRule, "PUT", path("datasets", dataset, "collect-rule"), {"agent": agent, **rule}, etag=etag
        )

    def rule(self, dataset: str) -> CollectRule:
        return self._call(CollectRule, "GET", path("datasets", dataset, "collect-rule"))

    def remove_rule(self, dataset: str, *, etag: str | None = None) -> None:
        self._http.request("DELETE", path("datasets", dataset, "collect-rule"), safe=True, etag=etag)

    def candidates(self, dataset: str) -> Iterator[CollectedRun]:
        return self._http.pages(path("datasets", dataset, "candidates"))

    def accept(self, dataset: str, candidate: int, **edits: Any) -> Item:
        return self._call(Item, "POST", path("datasets", dataset, "candidates", candidate, "accept"), edits)

    def reject(self, dataset: str, candidate: int) -> None:
        self._http.request("POST", path("datasets", dataset, "candidates", candidate, "reject"))
