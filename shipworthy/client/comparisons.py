"""Comparisons, the matrix, and rates by a metadata key."""

from collections.abc import Iterator
from typing import Any, TypedDict

from shipworthy.client.experiments import Gate, Run
from shipworthy.client.transport import Resource, path


class Difference(TypedDict):
    verdict: str
    difference: float | None
    interval: list[float] | None
    pairs: int
    fixed: int
    broken: int
    items_needed: int | None
    rate: float | None
    baseline_rate: float | None


class Side(TypedDict):
    id: str
    status: str
    partial: bool
    branch: str | None
    version: int
    image: str | None
    override: dict[str, Any] | None
    ran_at: str
    age_seconds: float
    saved: bool


class Comparison(Difference):
    items_verdict: str
    worse_scores: list[str]
    message: str
    notes: list[str]
    experiment: Side
    baseline: Side
    partial: bool
    test: str
    scores: dict[str, Difference]
    left_out: dict[str, int]
    changed_evaluators: list[str]


class PairedItem(TypedDict):
    item_id: int
    change: str | None
    runs: list[Run]
    baseline_runs: list[Run]


class Cell(TypedDict):
    passed: int
    out_of: int
    no_score: int
    rate: float | None
    interval: list[float] | None
    difference: float | None


class Column(Side):
    gate: Gate | None
    same_evaluators: bool
    items_passed: Cell
    scores: dict[str, Cell]


class Matrix(TypedDict):
    eval: str
    dataset: str
    scores: list[str]
    columns: list[Column]


class Slices(TypedDict):
    key: str
    slices: list[dict[str, Any]]
    values: int


class Comparisons(Resource):
    def get(self, experiment: str, other: str | None = None) -> Comparison:
        """With `other`, or else with the baseline; an ApiError of status 404 if there is none."""
        query: dict[str, Any] = {"with": other}
        return self._call(Comparison, "GET", path("experiments", experiment, "compare"), **query)

    def items(self, experiment: str, other: str | None = None, **filters: Any) -> Iterator[PairedItem]:
        """`filters` are `change` and `score`."""
        return self._http.pages(path("experiments", experiment, "compare", "items"), **{"with": other}, **filters)

    def matrix(self, eval_name: str) -> Matrix:
        return self._call(Matrix, "GET", path("evals", eval_name, "matrix"))

    def slices(self, experiment: str, by: str) -> Slices:
        return self._call(Slices, "GET", path("experiments", experiment, "slices"), by=by)
