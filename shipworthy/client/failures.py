"""An experiment's failures, grouped by cause."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shipworthy.client.transport import Resource

if TYPE_CHECKING:
    from shipworthy.client import schemas


class Failures(Resource):
    def groups(self, experiment: str) -> schemas.Failures:
        """By error, by failed score and by metadata. `experiments.runs(experiment, group=ID)` lists a group's runs."""
        return self._get("experiments", experiment, "failures")

    def estimate_themes(self, experiment: str, *, model: str | None = None) -> schemas.ThemesEstimate:
        return self._post("experiments", experiment, "themes", "estimate", body={"model": model}, safe=True)

    def find_themes(
        self, experiment: str, *, model: str | None = None, max_cost: float | None = None
    ) -> schemas.Themes:
        """Start having a registered model sort the failures into named themes."""
        return self._post("experiments", experiment, "themes", body={"model": model, "max_cost": max_cost})

    def themes(self, experiment: str, wait: float = 0) -> schemas.Themes:
        """The latest that were asked for: once they are whole, or as they stand after `wait` seconds."""
        return self._get("experiments", experiment, "themes", wait=wait)

    def cancel_themes(self, experiment: str) -> schemas.Themes:
        return self._post("experiments", experiment, "themes", "cancel", safe=True)
