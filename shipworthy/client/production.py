"""Production runs, their metrics and holds, and agents' memory."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

from shipworthy.client.transport import Resource, path


class ProductionRun(TypedDict):
    id: str
    agent: str
    version: int | None
    capability: str
    source: str
    key: str | None
    session: str | None
    conversation_deleted: bool
    status: str
    started_at: str
    finished_at: str | None
    duration: float | None
    input: Any
    output: Any
    error: dict[str, str] | None
    usage: list[dict[str, Any]]
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    holds: list[dict[str, Any]]
    tool_calls: list[dict[str, Any]]
    metadata: Any


class Metrics(TypedDict):
    since: str
    until: str
    interval: str
    total: dict[str, Any]
    by_agent: list[dict[str, Any]]
    by_model: list[dict[str, Any]]
    series: list[dict[str, Any]]


class MemoryEntry(TypedDict):
    key: str
    value: Any
    updated_at: str


class Runs(Resource):
    def invoke(
        self, agent: str, given: Any, /, *, wait: float = 300, key: str | None = None, **options: Any
    ) -> ProductionRun:
        """Run the live version on the input `given`. `options`: `capability`, `session`, `metadata`, `idempotent`."""
        body, key = {"input": given, **options}, key or secrets.token_hex(16)
        return self._call(ProductionRun, "POST", path("agents", agent, "runs"), body, key=key, wait=wait)

    def report(self, runs: Sequence[Mapping[str, Any]]) -> list[str | None]:
        """Store runs now, and return their ids. From an agent's own process, use `shipworthy.Reporter`."""
        return list(self._http.request("POST", "/runs", {"runs": runs}, safe=True)["ids"])

    def get(self, run_id: str, wait: float = 0) -> ProductionRun:
        return self._call(ProductionRun, "GET", path("runs", run_id), wait=wait)

    def cancel(self, run_id: str) -> ProductionRun:
        return self._call(ProductionRun, "POST", path("runs", run_id, "cancel"), safe=True)

    def spans(self, run_id: str) -> Iterator[dict[str, Any]]:
        return self._http.pages(path("runs", run_id, "spans"))

    def metrics(self, **period: str | None) -> Metrics:
        """Takes `since`, `until`, `interval` and `agent`."""
        return self._call(Metrics, "GET", "/metrics", **period)

    def list(self, **filters: str | None) -> Iterator[ProductionRun]:
        """Newest first. Filter by `agent`, `capability`, `status`, `source` or `session`."""
        return self._http.pages("/runs", **filters)


class Memory(Resource):
    def erase(self, agent: str, key: str) -> None:
        self._http.request("DELETE", path("agents", agent, "memory", key), safe=True)

    def list(self, agent: str) -> Iterator[MemoryEntry]:
        return self._http.pages(path("agents", agent, "memory"))


class QueuedHold(TypedDict):
    id: int
    agent: str
    run_id: str
    test: bool
    experiment_id: str | None
    test_id: int | None
    key: str
    question: str
    item: Any
    status: str
    decision: str | None
    edited: Any
    note: str | None
    decided_by: str | None
    decided_at: str | None
    created_at: str


class Holds(Resource):
    def get(self, hold: int) -> QueuedHold:
        return self._call(QueuedHold, "GET", path("holds", hold))

    def approve(self, hold: int, note: str | None = None) -> QueuedHold:
        return self._decide(hold, decision="approve", note=note)

    def reject(self, hold: int, note: str | None = None) -> QueuedHold:
        return self._decide(hold, decision="reject", note=note)

    def edit(self, hold: int, item: Any, note: str | None = None) -> QueuedHold:
        """Let the run go on with `item` in place of the one that it proposed."""
        return self._decide(hold, decision="edit", item=item, note=note)

    def _decide(self, hold: int, **decision: Any) -> QueuedHold:
        return self._call(QueuedHold, "POST", path("holds", hold, "decide"), decision)

    def list(self, **filters: str | None) -> Iterator[QueuedHold]:
        """Oldest first. Filter by `agent`, `run` or `status`: pending (the default), decided, cancelled or all."""
        return self._http.pages("/holds", **filters)
