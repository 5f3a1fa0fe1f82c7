"""Experiments and their runs."""

import os
import time
from collections.abc import Iterator
from typing import Any, TypedDict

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
    tokens_per_item: float | None
    p95_duration: float | None
    judge_tokens: int


class Experiment(TypedDict):
    id: str
    status: str
    partial: bool
    message: str | None
    eval: str | None
    agent: str
    version: int
    image: str | None
    repeats: int
    created_at: str
    workflow_url: str | None
    summary: Summary


class Score(TypedDict):
    passed: bool | None
    reason: str
    evaluator: str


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
    hold: dict[str, Any] | None
    duration: float | None


class Experiments(Resource):
    def start(self, eval_name: str, *, key: str | None = None, **options: Any) -> Experiment:
        """`options` are `version`, `override`, `repeats`, `concurrency` and the like. One `key` starts at most one."""
        given = {name: value for name, value in options.items() if value is not None}
        route = path("evals", eval_name, "experiments")
        return self._call(Experiment, "POST", route, given, key=key or os.urandom(16).hex())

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

    def runs(self, experiment: str, **filters: Any) -> Iterator[Run]:
        """`filters` are `outcome`, `item`, `score` and the like."""
        return self._http.pages(path("experiments", experiment, "runs"), **filters)

    def list(self, eval_name: str | None = None) -> Iterator[Experiment]:
        return self._http.pages(path("evals", eval_name, "experiments") if eval_name else "/experiments")
