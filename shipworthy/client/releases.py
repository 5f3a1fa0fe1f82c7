"""Rollouts, alerts and incidents."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from shipworthy.client.experiments import _ended
from shipworthy.client.transport import Resource, given

if TYPE_CHECKING:
    from shipworthy.client import schemas


class Rollouts(Resource):
    def start(
        self, agent: str, version: int, share: float, monitor: str, max_drop: float | None = None, promote: bool = False
    ) -> schemas.RolloutView:
        """Give a candidate this share of production. With `promote`, it goes live once it has passed."""
        body = given(version=version, share=share, monitor=monitor, max_drop=max_drop, promote=promote)
        return self._post("agents", agent, "rollouts", body=body)

    def get(self, rollout: str, wait: float = 0) -> schemas.RolloutView:
        return self._get("rollouts", rollout, wait=wait)

    def wait(self, rollout: str, timeout: float = float("inf")) -> schemas.RolloutView:
        """The rollout once it has ended; TimeoutError if it is still running after `timeout` seconds."""
        return _ended(self.get, rollout, timeout)

    def set_share(self, rollout: str, share: float, *, etag: str | None = None) -> schemas.RolloutView:
        return self._patch("rollouts", rollout, body={"share": share}, etag=etag)

    def cancel(self, rollout: str) -> schemas.RolloutView:
        return self._post("rollouts", rollout, "cancel", safe=True)

    def list(self, agent: str | None = None) -> Iterator[schemas.RolloutView]:
        return self._list("agents", agent, "rollouts") if agent else self._list("rollouts")


class Alerts(Resource):
    def create(
        self,
        agent: str,
        name: str,
        monitor: str | None = None,
        watch: Sequence[str] | None = None,
        scores: Sequence[str] | None = None,
    ) -> schemas.AlertView:
        """By default it watches `errors`, `cost` and `duration` and, with a monitor, `scores` and `scoring`."""
        body = given(name=name, monitor=monitor, watch=watch or None, scores=scores or None)
        return self._post("agents", agent, "alerts", body=body)

    def get(self, agent: str, name: str) -> schemas.AlertView:
        return self._get("agents", agent, "alerts", name)

    def delete(self, agent: str, name: str) -> None:
        self._delete("agents", agent, "alerts", name)

    def incidents(self, agent: str | None = None, status: str | None = None) -> Iterator[schemas.IncidentView]:
        """Newest first. `status` is `open` or `ended`."""
        return self._list("incidents", agent=agent, status=status)

    def incident(self, incident: int) -> schemas.IncidentView:
        return self._get("incidents", incident)

    def accept(self, incident: int) -> schemas.IncidentView:
        """End an incident, by taking the new level for the usual one."""
        return self._post("incidents", incident, "accept", safe=True)

    def list(self, agent: str | None = None) -> Iterator[schemas.AlertView]:
        return self._list("agents", agent, "alerts") if agent else self._list("alerts")
