"""Experiments, with their runs, comparisons, baselines and schedules."""

import shutil
import time
from collections.abc import Iterator
from typing import IO, Any, TypedDict

from shipworthy.client.agents import Version
from shipworthy.client.transport import Editable, Resource, path

_LONGEST_WAIT = 30
SavedBaseline = dict[str, Any]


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


class ProposedAnswer(TypedDict):
    item_id: int
    input: Any
    expected: Any
    problem: str | None


class SavedOutputs(TypedDict):
    dataset: str
    added: int
    updated: int
    kept: int
    no_answer: int
    changed_since: int


class Labelling(Resource):
    def fill(self, agent: str, **options: Any) -> Experiment:
        """Start on the empty answers of `rows` or a `dataset`. Also `model`, `mapping` and an experiment's options."""
        return self._call(Experiment, "POST", path("agents", agent, "fills"), options)

    def answers(self, experiment: str) -> Iterator[ProposedAnswer]:
        return self._http.pages(path("experiments", experiment, "answers"))

    def save(self, experiment: str, **options: Any) -> SavedOutputs:
        """`options` are `dataset`, `new`, `overwrite` and `items`."""
        return self._call(SavedOutputs, "POST", path("experiments", experiment, "save-outputs"), options)


class Schedule(Editable):
    name: str
    agent: str
    eval: str | None
    cron: str
    time_zone: str
    paused: bool
    options: dict[str, Any]
    next_run: str | None
    last_experiment: str | None
    last_gate: Gate | None
    last_verdict: str | None
    problem: str | None


class Schedules(Resource):
    def create(
        self,
        name: str,
        cron: str,
        *,
        eval_name: str | None = None,
        tests_of: str | None = None,
        time_zone: str = "UTC",
        **options: Any,
    ) -> Schedule:
        """Of an eval, or of an agent's tests. `options` are what each experiment is started with."""
        subject = {"eval": eval_name, "tests_of": tests_of}
        body = {"name": name, **subject, "cron": cron, "time_zone": time_zone, "options": options}
        return self._call(Schedule, "POST", "/schedules", body)

    def get(self, name: str) -> Schedule:
        return self._call(Schedule, "GET", path("schedules", name))

    def change(self, name: str, *, etag: str | None = None, **changes: Any) -> Schedule:
        return self._call(Schedule, "PATCH", path("schedules", name), changes, etag=etag)

    def pause(self, name: str) -> Schedule:
        return self._call(Schedule, "POST", path("schedules", name, "pause"), safe=True)

    def resume(self, name: str) -> Schedule:
        return self._call(Schedule, "POST", path("schedules", name, "resume"), safe=True)

    def run_now(self, name: str) -> Experiment:
        return self._call(Experiment, "POST", path("schedules", name, "run"))

    def delete(self, name: str, *, etag: str | None = None) -> None:
        self._http.request("DELETE", path("schedules", name), etag=etag)

    def experiments(self, name: str) -> Iterator[Experiment]:
        return self._http.pages(path("schedules", name, "experiments"))

    def list(self) -> Iterator[Schedule]:
        return self._http.pages("/schedules")
