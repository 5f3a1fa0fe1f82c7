"""Monitors, their scores, and backfills of past runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from shipworthy.client.transport import Resource

if TYPE_CHECKING:
    from shipworthy.client import schemas


class Monitors(Resource):
    def create(self, agent: str, name: str, evaluators: Sequence[str], **settings: Any) -> schemas.MonitorView:
        """`settings`: `sample`, `filter`, `daily_cost_limit`, `unit` and `idle_seconds`."""
        return self._post("agents", agent, "monitors", body={"name": name, "evaluators": evaluators, **settings})

    def get(self, agent: str, name: str) -> schemas.MonitorView:
        return self._get("agents", agent, "monitors", name)

    def change(self, agent: str, name: str, *, etag: str | None = None, **changes: Any) -> schemas.MonitorView:
        """Takes `evaluators`, `paused`, and the settings of `create` but for `unit`."""
        return self._patch("agents", agent, "monitors", name, body=changes, etag=etag)

    def delete(self, agent: str, name: str, *, etag: str | None = None) -> None:
        """The scores that it gave stay on their runs."""
        self._delete("agents", agent, "monitors", name, etag=etag)

    def scores(self, agent: str, name: str, **period: str | None) -> schemas.MonitorScores:
        """Each score over time, by version. Takes `since`, `until` and `interval`."""
        return self._get("agents", agent, "monitors", name, "scores", **period)

    def list(self, agent: str | None = None) -> Iterator[schemas.MonitorView]:
        return self._list("monitors") if agent is None else self._list("agents", agent, "monitors")


class Backfills(Resource):
    def estimate(self, agent: str, monitor: str, since: str, **options: Any) -> schemas.BackfillEstimate:
        """What `start` would score, and cost."""
        return self._post("agents", agent, "monitors", monitor, "estimate", body={"since": since, **options}, safe=True)

    def start(self, agent: str, monitor: str, since: str, **options: Any) -> schemas.BackfillView:
        """Have a monitor score past runs. `options`: `until`, `sample` and `max_cost`."""
        return self._post("agents", agent, "monitors", monitor, "backfills", body={"since": since, **options})

    def get(self, backfill: int, wait: float = 0) -> schemas.BackfillView:
        """Waits up to `wait` seconds for it to end."""
        return self._get("backfills", backfill, wait=wait)

    def cancel(self, backfill: int) -> schemas.BackfillView:
        return self._post("backfills", backfill, "cancel", safe=True)

    def list(self, agent: str, monitor: str) -> Iterator[schemas.BackfillView]:
        """Newest first."""
        return self._list("agents", agent, "monitors", monitor, "backfills")
