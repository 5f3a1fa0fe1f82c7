"""Experiments, with their runs, comparisons, baselines, sweeps and schedules."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any, TypeVar

from shipworthy.client.transport import Resource, given, path

if TYPE_CHECKING:
    from shipworthy.client import schemas


_LONGEST_WAIT = 30
Work = TypeVar("Work", "schemas.ExperimentView", "schemas.SweepView", "schemas.RolloutView")


def _ended(get: Callable[[str, float], Work], name: str, timeout: float) -> Work:
    deadline = time.monotonic() + timeout
    while True:
        found = get(name, max(0, min(_LONGEST_WAIT, deadline - time.monotonic())))
        if found["status"] != "running":
            return found
        if time.monotonic() >= deadline:
            raise TimeoutError(f"{name} is still running after {timeout} seconds.")


class Experiments(Resource):
    def start(self, eval_name: str, *, key: str | None = None, **options: Any) -> schemas.ExperimentView:
        """`options` are `version`, `override`, `repeats`, `concurrency` and the like. A `key` makes it idempotent."""
        return self._post("evals", eval_name, "experiments", body=given(**options), key=key)

    def get(self, experiment: str, wait: float = 0) -> schemas.ExperimentView:
        return self._get("experiments", experiment, wait=wait)

    def wait(self, experiment: str, timeout: float = float("inf")) -> schemas.ExperimentView:
        """The experiment once it has ended; TimeoutError if it is still running after `timeout` seconds."""
        return _ended(self.get, experiment, timeout)

    def report(self, experiment: str, other: str | None = None) -> schemas.ExperimentReport:
        """Its figures, and its verdict against `other` or else the baseline, in the words that reports show."""
        return self._get("experiments", experiment, "report", **{"with": other})

    def cancel(self, experiment: str) -> schemas.ExperimentView:
        return self._post("experiments", experiment, "cancel", safe=True)

    def accept(self, experiment: str) -> schemas.ExperimentView:
        """Let it be a baseline although it is, or may be, worse than its own."""
        return self._post("experiments", experiment, "accept", safe=True)

    def estimate(self, eval_name: str, **options: Any) -> schemas.Estimate:
        """What `start` with these options would cost."""
        return self._post("evals", eval_name, "estimate", body=given(**options), safe=True)

    def rescore(
        self, experiment: str, *, like: str | None = None, against: str | None = None, max_cost: float | None = None
    ) -> schemas.ExperimentView:
        """Start a new experiment that scores the stored outputs with the evaluators that changed."""
        return self._post(
            "experiments", experiment, "rescore", body=given(like=like, against=against, max_cost=max_cost)
        )

    def retry(self, experiment: str, *, max_cost: float | None = None) -> schemas.ExperimentView:
        """Start a new experiment that redoes the runs that were spoiled or never started."""
        return self._post("experiments", experiment, "retry", body={"max_cost": max_cost})

    def again(self, experiment: str, only: dict[str, Any] | None = None, **options: Any) -> schemas.ExperimentView:
        """Start a new experiment on some of its items: by default, those that fell short. It is never a baseline.

        `only` holds filters of `runs`, such as `group`. `options` are `version`, `override` and `max_cost`.
        """
        return self._post("experiments", experiment, "again", body=given(only=only, **options))

    def dataframe(self, experiment: str, **filters: Any) -> Any:
        """The runs as a pandas DataFrame, with a column for each score. `filters` are those of `runs`."""
        from shipworthy.client.frames import frame_of

        columns = ("item_id", "item_key", "repeat", "outcome", "input", "expected", "output", "duration", "cost")
        return frame_of(self.runs(experiment, **filters), columns, self.get(experiment)["summary"]["scores"])

    def make_candidate(self, experiment: str) -> schemas.VersionView:
        return self._post("experiments", experiment, "candidate", safe=True)

    def export(self, experiment: str, file: IO[bytes]) -> None:
        """Write the runs as CSV."""
        with self._http.open("GET", path("experiments", experiment, "export")) as response:
            shutil.copyfileobj(response, file)

    def runs(self, experiment: str, **filters: Any) -> Iterator[schemas.RunView]:
        """`filters` are `q`, `group`, `outcome`, `item`, `score`, `sort`, `label` and the like."""
        return self._list("experiments", experiment, "runs", **filters)

    def list(self, eval_name: str | None = None, *, branch: str | None = None) -> Iterator[schemas.ExperimentView]:
        """Those of the main branch, unless another is named."""
        if branch:
            every = self._list("experiments", branch=branch)
            return (each for each in every if eval_name in (None, each["eval"]))
        return self._list("evals", eval_name, "experiments") if eval_name else self._list("experiments")


class Sweeps(Resource):
    def start(self, eval_name: str, **options: Any) -> schemas.SweepView:
        """`options` are `grid` or `variants`, then `goal`, `race`, `max_cost` and the like."""
        return self._post("evals", eval_name, "sweeps", body=given(**options))

    def estimate(self, eval_name: str, **options: Any) -> schemas.Estimate:
        """What `start` with these options would cost at most."""
        return self._post("evals", eval_name, "sweeps", "estimate", body=given(**options), safe=True)

    def get(self, sweep: str, wait: float = 0) -> schemas.SweepView:
        return self._get("sweeps", sweep, wait=wait)

    def wait(self, sweep: str, timeout: float = float("inf")) -> schemas.SweepView:
        """The sweep once it has ended; TimeoutError if it is still running after `timeout` seconds."""
        return _ended(self.get, sweep, timeout)

    def cancel(self, sweep: str) -> schemas.SweepView:
        return self._post("sweeps", sweep, "cancel", safe=True)

    def make_candidate(self, sweep: str) -> schemas.VersionView:
        """A version with the override of its best variant."""
        return self._post("sweeps", sweep, "candidate", safe=True)

    def list(self, eval_name: str | None = None) -> Iterator[schemas.SweepView]:
        return self._list("sweeps", eval=eval_name)


class Comparisons(Resource):
    def get(self, experiment: str, other: str | None = None) -> schemas.Comparison:
        """Compares it with `other`, or else with the baseline; an ApiError of status 404 if there is none."""
        return self._get("experiments", experiment, "compare", **{"with": other})

    def items(self, experiment: str, other: str | None = None, **filters: Any) -> Iterator[schemas.PairedItem]:
        """`filters` are `change`, `score` and `sort`."""
        return self._list("experiments", experiment, "compare", "items", **{"with": other}, **filters)

    def matrix(self, eval_name: str) -> schemas.Matrix:
        return self._get("evals", eval_name, "matrix")

    def slices(self, experiment: str, by: str) -> schemas.Slices:
        return self._get("experiments", experiment, "slices", by=by)


class Regressions(Resource):
    def as_baseline(self, experiment: str) -> schemas.SavedBaseline:
        """All that another server needs in order to compare with this experiment."""
        return self._get("experiments", experiment, "as-baseline")

    def item_keys(self, experiment: str) -> schemas.ItemKeys:
        """Which items it ran, and which of them must pass."""
        return self._get("experiments", experiment, "item-keys")

    def get(self, experiment: str) -> schemas.Regression:
        """The comparison with the baseline, and the ids of the items that broke."""
        return self._get("experiments", experiment, "regression")


class Labelling(Resource):
    def fill(self, agent: str, **options: Any) -> schemas.ExperimentView:
        """Run the agent on the items that have no expected answer, to propose one for each.

        `options` are `rows` or `dataset`, then `model`, `mapping` and an experiment's options.
        """
        return self._post("agents", agent, "fills", body=options)

    def answers(self, experiment: str) -> Iterator[schemas.ProposedAnswer]:
        return self._list("experiments", experiment, "answers")

    def save(self, experiment: str, **options: Any) -> schemas.SavedOutputs:
        """`options` are `dataset`, `new`, `overwrite` and `items`."""
        return self._post("experiments", experiment, "save-outputs", body=options)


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
    ) -> schemas.ScheduleView:
        """Schedule an eval, or an agent's tests. `options` are what each experiment is started with."""
        subject = {"eval": eval_name, "tests_of": tests_of}
        body = {"name": name, **subject, "cron": cron, "time_zone": time_zone, "options": options}
        return self._post("schedules", body=body)

    def get(self, name: str) -> schemas.ScheduleView:
        return self._get("schedules", name)

    def change(self, name: str, *, etag: str | None = None, **changes: Any) -> schemas.ScheduleView:
        return self._patch("schedules", name, body=changes, etag=etag)

    def pause(self, name: str) -> schemas.ScheduleView:
        return self._post("schedules", name, "pause", safe=True)

    def resume(self, name: str) -> schemas.ScheduleView:
        return self._post("schedules", name, "resume", safe=True)

    def run_now(self, name: str) -> schemas.ExperimentView:
        return self._post("schedules", name, "run")

    def delete(self, name: str, *, etag: str | None = None) -> None:
        self._delete("schedules", name, etag=etag)

    def experiments(self, name: str) -> Iterator[schemas.ExperimentView]:
        return self._list("schedules", name, "experiments")

    def list(self) -> Iterator[schemas.ScheduleView]:
        return self._list("schedules")
