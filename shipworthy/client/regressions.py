"""Baselines that travel as files, and what broke since a baseline."""

from typing import Any, TypedDict

from shipworthy.client.comparisons import Comparison
from shipworthy.client.transport import Resource, path

SavedBaseline = dict[str, Any]


class Regression(TypedDict):
    comparison: Comparison | None
    broken: list[int]
    must_pass: list[int]
    surely_worse: bool
    possibly_worse: bool


class Regressions(Resource):
    def as_baseline(self, experiment: str) -> SavedBaseline:
        """What `check` takes as `saved`, on any server."""
        return self._call(SavedBaseline, "GET", path("experiments", experiment, "as-baseline"))

    def check(self, experiment: str, saved: SavedBaseline | None = None, *, stored: bool = True) -> Regression:
        """Against `saved`; without it, against the stored baseline, unless `stored` is false."""
        body = {"saved": saved, "stored": stored}
        return self._call(Regression, "POST", path("experiments", experiment, "regression"), body, safe=True)
