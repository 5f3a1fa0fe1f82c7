"""Evals, evaluators, and how often a judge agrees with people."""

from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

from shipworthy.client.agents import Endpoint
from shipworthy.client.transport import Editable, Resource, path


class Eval(Editable):
    name: str
    title: str | None
    agent: str
    capability: str
    dataset: str
    evaluators: list[str]
    mapping: dict[str, Any] | None
    repeats: int
    live_tools: bool
    require: dict[str, Any] | None
    created_at: str


class Fit(TypedDict):
    version: int
    status: str
    items: int
    misfits: int
    needs_fix: list[dict[str, Any]]


class Evals(Resource):
    def create(self, name: str, agent: str, dataset: str, evaluators: Sequence[str], **settings: Any) -> Eval:
        """`settings` are `capability`, `mapping`, `repeats`, `title`, `live_tools` and `require`."""
        body = {"name": name, "agent": agent, "dataset": dataset, "evaluators": evaluators, **settings}
        return self._call(Eval, "POST", "/evals", body)

    def get(self, name: str) -> Eval:
        return self._call(Eval, "GET", path("evals", name))

    def change(self, name: str, *, etag: str | None = None, **changes: Any) -> Eval:
        return self._call(Eval, "PATCH", path("evals", name), changes, etag=etag)

    def fit(self, name: str, version: int | None = None) -> Fit:
        return self._call(Fit, "GET", path("evals", name, "fit"), version=version)

    def list(self) -> Iterator[Eval]:
        return self._http.pages("/evals")


class Evaluator(Editable):
    name: str
    kind: str
    version: int
    config: dict[str, Any]
    created_at: str


class Evaluators(Resource):
    def create(self, name: str, kind: str, config: dict[str, Any]) -> Evaluator:
        return self._call(Evaluator, "POST", "/evaluators", {"name": name, "kind": kind, "config": config})

    def get(self, name: str) -> Evaluator:
        return self._call(Evaluator, "GET", path("evaluators", name))

    def change(self, name: str, config: dict[str, Any], *, etag: str | None = None) -> Evaluator:
        return self._call(Evaluator, "PATCH", path("evaluators", name), {"config": config}, etag=etag)

    def announce(
        self, name: str, image: str, url: str, headers: dict[str, str], ttl: int, stalled: float | None = None
    ) -> Endpoint:
        """Say where a `code` evaluator's image answers for the next `ttl` seconds."""
        body = {"image": image, "url": url, "headers": headers, "ttl": ttl, "stalled": stalled}
        return self._call(Endpoint, "PUT", path("evaluators", name, "endpoints"), body)

    def withdraw(self, name: str, endpoint: int) -> None:
        self._http.try_once("DELETE", path("evaluators", name, "endpoints", endpoint))

    def list(self) -> Iterator[Evaluator]:
        return self._http.pages("/evaluators")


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
