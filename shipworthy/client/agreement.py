"""Marks on a judge's scores, its agreement with them, and trials of a changed rubric."""

from collections.abc import Iterator
from typing import Any, TypedDict

from shipworthy.client.transport import Editable, Resource, path


class Mark(TypedDict):
    id: int
    right: bool
    sampled: bool
    marked_by: str
    marked_at: str


class JudgedScore(Editable):
    experiment: str
    run: str
    item_id: int
    score: str
    criterion: str
    version: int
    rubric: str
    input: Any
    expected: Any
    output: Any
    passed: bool
    reason: str
    mark: Mark | None


class Figures(TypedDict):
    marks: int
    agreed: int
    agreement: float | None
    interval: list[float] | None
    kappa: float | None
    false_passes: int
    should_fail: int
    false_fails: int
    should_pass: int


class CriterionAgreement(Figures):
    criterion: str
    version: int
    rubric: str
    sampled: Figures


class TriedCriterion(TypedDict):
    criterion: str
    before: Figures
    after: Figures
    fixed: int
    broken: int
    no_score: int
    cause: str | None


class Trial(TypedDict):
    saved_config: dict[str, Any] | None
    evaluator_etag: str
    id: str
    evaluator: str
    config: dict[str, Any]
    status: str
    message: str | None
    cases: int
    finished: int
    spent: dict[str, Any]
    criteria: list[TriedCriterion]
    disagreements: list[JudgedScore]


class Agreement(Resource):
    """Name an `evaluator`, or an `agent` for the judged checks of its conversation tests."""

    def get(self, evaluator: str | None = None, *, agent: str | None = None) -> list[CriterionAgreement]:
        return list(self._http.request("GET", "/agreement", evaluator=evaluator, agent=agent)["criteria"])

    def sample(
        self, evaluator: str | None = None, *, agent: str | None = None, size: int = 20, seed: int = 0
    ) -> list[JudgedScore]:
        query: dict[str, Any] = {"evaluator": evaluator, "agent": agent, "size": size, "seed": seed}
        return list(self._http.request("GET", "/agreement/sample", **query)["items"])

    def mark(self, run: str, score: str, *, right: bool, sampled: bool = False, etag: str | None = None) -> JudgedScore:
        """Pass `sampled` for a score that came from `sample`."""
        return self._call(
            JudgedScore, "PUT", "/marks", {"run": run, "score": score, "right": right, "sampled": sampled}, etag=etag
        )

    def unmark(self, mark: int, *, etag: str | None = None) -> None:
        self._http.request("DELETE", path("marks", mark), etag=etag)

    def marks(self, evaluator: str | None = None, **filters: Any) -> Iterator[JudgedScore]:
        """`filters` are `agent`, `criterion`, `version` and `right`; `right=False` gives the disagreements."""
        return self._http.pages("/marks", evaluator=evaluator, **filters)

    def start_trial(self, evaluator: str, config: dict[str, Any] | None = None, **options: Any) -> Trial:
        """`options` are `concurrency` and `max_cost`."""
        body = {"evaluator": evaluator, "config": config, **options}
        return self._call(Trial, "POST", "/agreement/trials", body)

    def trial(self, trial: str, wait: float = 0) -> Trial:
        return self._call(Trial, "GET", path("agreement", "trials", trial), wait=wait)
