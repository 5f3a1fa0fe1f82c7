"""Experiments and their runs."""

import shutil
import time
from collections.abc import Iterator
from typing import IO, Any, TypedDict

from shipworthy.client.agents import Version
from shipworthy.client.transport import Resource, path

_LONGEST_WAIT = 30


class ScoreSummary(TypedDict):
    passed: int
    failed: int
    no_score: int
    rate: float | None
    interval: list[float] | None


class Summary(TypedDict):
    runs: int
    finished: int
    items: int
    items_passed: int
    items_passed_interval: list[float] | None
    flaky: int
    outcomes: dict[str, int]
    scores: dict[str, ScoreSummary]
    pass_k: dict[str, float]
    cost: float | None
    cost_per_item: float | None
    known_cost: float
    tokens_per_item: float | None
    p95_duration: float | None
    judge_tokens: int


class Spent(TypedDict):
    agent_calls: int
    cost: float | None


class Estimate(TypedDict):
    runs: int
    cost: float | None
    seconds: float | None
    based_on: str | None
    message: str


class GateCheck(TypedDict):
    name: str
    verdict: str
    detail: str
    names: str


class Gate(TypedDict):
    result: str
    checks: list[GateCheck]


class Experiment(TypedDict):
    id: str
    status: str
    partial: bool
    message: str | None
    eval: str | None
    branch: str | None
    sample: int | None
    agent: str
    version: int
    image: str | None
    repeats: int
    created_at: str
    workflow_url: str | None
    override: dict[str, Any] | None
    stop_reason: str | None
    source: str | None
    spent: Spent
    warnings: list[str]
    summary: Summary
    require: dict[str, Any] | None
    gate: Gate | None
    verdict: str | None
    barred: bool
    accepted_by: str | None


class Score(TypedDict):
    passed: bool | None
    reason: str
    evaluator: str
    broke: bool


class Run(TypedDict):
    id: str
    item_id: int
    repeat: int
    outcome: str
    input: Any
    expected: Any
    metadata: Any
    output: Any
    error: dict[str, str] | None
    scores: dict[str, Score]
    tool_calls: list[dict[str, Any]]
    transcript: list[dict[str, Any]]
    hold: dict[str, Any] | None
    duration: float | None


class Experiments(Resource):
    def start(self, eval_name: str, *, key: str | None = None, **options: Any) -> Experiment:
        """`options` are `version`, `override`, `repeats`, `concurrency` and the like. One `key` starts at most one."""
        given = {name: value for name, value in options.items() if value is not None}
        route = path("evals", eval_name, "experiments")
        return self._call(Experiment, "POST", route, given, key=key)

    def get(self, experiment: str, wait: float = 0) -> Experiment:
        return self._call(Experiment, "GET", path("experiments", experiment), wait=wait)

    def wait(self, experiment: str, timeout: float = float("inf")) -> Experiment:
        """The experiment once it has ended; TimeoutError if it is still running after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while True:
            found = self.get(experiment, wait=max(0, min(_LONGEST_WAIT, deadline - time.monotonic())))
            if found["status"] != "running":
                return found
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{experiment} is still running after {timeout} seconds.")

    def cancel(self, experiment: str) -> Experiment:
        return self._call(Experiment, "POST", path("experiments", experiment, "cancel"), safe=True)

    def accept(self, experiment: str) -> Experiment:
        """Let it be a baseline although it is, or may be, worse than its own."""
        return self._call(Experiment, "POST", path("experiments", experiment, "accept"), safe=True)

    def estimate(self, eval_name: str, **options: Any) -> Estimate:
        """What `start` with these options would cost."""
        given = {name: value for name, value in options.items() if value is not None}
        return self._call(Estimate, "POST", path("evals", eval_name, "estimate"), given, safe=True)

    def rescore(self, experiment: str, *, like: str | None = None, max_cost: float | None = None) -> Experiment:
        """Start a new experiment that scores the stored outputs with the evaluators that changed."""
        route, body = path("experiments", experiment, "rescore"), {"like": like, "max_cost": max_cost}
        return self._call(Experiment, "POST", route, body)

    def retry(self, experiment: str, *, max_cost: float | None = None) -> Experiment:
        """Start a new experiment that redoes the runs that were spoiled or never started."""
        route = path("experiments", experiment, "retry")
        return self._call(Experiment, "POST", route, {"max_cost": max_cost})

    def make_candidate(self, experiment: str) -> Version:
        return self._call(Version, "POST", path("experiments", experiment, "candidate"), safe=True)

    def export(self, experiment: str, file: IO[bytes]) -> None:
        """Write the runs as CSV."""
        with self._http.open("GET", path("experiments", experiment, "export")) as response:
            shutil.copyfileobj(response, file)

    def runs(self, experiment: str, **filters: Any) -> Iterator[Run]:
        """`filters` are `outcome`, `item`, `score` and the like."""
        return self._http.pages(path("experiments", experiment, "runs"), **filters)

    def list(self, eval_name: str | None = None, *, branch: str | None = None) -> Iterator[Experiment]:
        """Those of the main branch, unless another is named."""
        if branch:
            every = self._http.pages("/experiments", branch=branch)
            return (each for each in every if eval_name in (None, each["eval"]))
        return self._http.pages(path("evals", eval_name, "experiments") if eval_name else "/experiments")
