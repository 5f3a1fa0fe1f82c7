"""Baselines that travel as files, and what broke since a baseline."""

from typing import Any, TypedDict

from shipworthy.client.comparisons import Comparison
from shipworthy.client.transport import Resource, path

SavedBaseline = dict[str, Any]


class Regression(TypedDict):
    comparison: Comparison | None
    no_baseline: str | None
    broken: list[int]
    must_pass: list[int]


class Regressions(Resource):
    def as_baseline(self, experiment: str) -> SavedBaseline:
        """All that another server needs in order to compare with this experiment."""
        return self._call(SavedBaseline, "GET", path("experiments", experiment, "as-baseline"))

    def get(self, experiment: str) -> Regression:
        """The comparison with the baseline, and the ids of the items that broke."""
        return self._call(Regression, "GET", path("experiments", experiment, "regression"))
