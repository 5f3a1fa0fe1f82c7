"""The Review queue."""

from collections.abc import Iterator
from typing import Any, TypedDict

from shipworthy.client.transport import Resource, path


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
