"""An eval file at work: its agent hosted, a server reached, the file applied."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from shipworthy.client import Client
from shipworthy.client.comparisons import Comparison
from shipworthy.client.experiments import Experiment
from shipworthy.errors import ApiError
from shipworthy.evalfile.applying import apply
from shipworthy.evalfile.loading import EvalFile
from shipworthy.evalfile.shape import Require
from shipworthy.hosting.agents import hosted, log_of
from shipworthy.hosting.evaluators import HostedEvaluators
from shipworthy.hosting.offers import Offer
from shipworthy.hosting.processes import AgentProcess, Place
from shipworthy.running.results import Result
from shipworthy.running.server import connected

MOST_TEST_REPEATS = 5


@dataclass
class Session:
    client: Client
    file: EvalFile
    applied: dict[str, Any]
    process: AgentProcess | None
    endpoint: int | None
    offer: Offer

    def run_evals(self, *, max_cost: float | None = None, **options: Any) -> list[Result]:
        """One eval after another, so that each has the agent to itself. They share `max_cost`."""
        steps: list[Callable[..., Result]] = [partial(self.run_eval, at) for at in range(len(self.file.shape.evals))]
        steps += [self.run_tests] if self.applied["tests"] else []
        results, count = [], len(steps)
        for index, step in enumerate(steps):
            results.append(result := step(max_cost=max_cost, **options))
            if max_cost is not None:
                spent = result.experiment["spent"]["cost"]
                max_cost = 0 if spent is None else max_cost - spent
                result.last_affordable = max_cost <= 0 and index < count - 1
            if result.last_affordable or result.experiment["status"] == "cancelled":
                break
        return results

    def run_eval(self, index: int, **options: Any) -> Result:
        part, stored = self.file.shape.evals[index], self.applied["evals"][index]
        for note in stored["notes"]:
            print(f"{part.dataset}: {note}", file=sys.stderr)
        options = {
            "version": self.applied["version"]["version"],
            "endpoint": self.endpoint,
            "origin": stored["origin"],
            "concurrency": part.concurrency,
            "key": os.urandom(16).hex(),
        } | {name: value for name, value in options.items() if value is not None}
        try:
            experiment = self.client.experiments.start(stored["name"], **options)
        except KeyboardInterrupt:  # It may have started; the same key finds it.
            self.client.experiments.cancel(self.client.experiments.start(stored["name"], **options)["id"])
            raise
        except ApiError as error:
            in_file = error.status == 422 and not error.detail.startswith(("override", "stop_early"))
            raise self.file.document.error(f"evals.{index}", error.detail) if in_file else error from None
        experiment = self.follow(part.name, experiment)
        runs = list(self.client.experiments.runs(experiment["id"]))
        return Result(part.name, experiment, part.require, runs, self._compare(experiment))

    def run_tests(self, *, repeats: int | None = None, stop_early: bool = False, **options: Any) -> Result:
        """The file's conversation tests. They are few, so they never stop early."""
        agent, version = self.applied["agent"], self.applied["version"]["version"]
        options |= {"tests": self.applied["tests"], "repeats": min(repeats or 1, MOST_TEST_REPEATS)}
        started = self.client.tests.start(agent, version=version, endpoint=self.endpoint, **options)
        experiment = self.follow("tests", started)
        runs = list(self.client.experiments.runs(experiment["id"]))
        return Result("tests", experiment, Require(), runs, report=self.client.tests.report(agent, experiment["id"]))

    def _compare(self, experiment: Experiment) -> Comparison | None:
        try:
            return self.client.comparisons.get(experiment["id"])
        except ApiError as error:
            if error.status != 404:
                raise
            # Else a version that went live from an override would have nothing to defend it.
            stand_in = error.problem.get("stand_in")
            return self.client.comparisons.get(experiment["id"], stand_in) if stand_in else None

    def rescore_baselines(self, results: list[Result], max_cost: float | None) -> None:
        """Where the evaluators changed, get a verdict after all, with what is left of `max_cost`."""
        paid_for = [result.experiment for result in results]
        for result in results:
            left = max_cost and max_cost - sum(_cost(each, unknown=max_cost) for each in paid_for)
            if result.comparison and result.comparison["changed_evaluators"] and (left is None or left > 0):
                baseline = result.comparison["baseline"]["id"]
                started = self.client.experiments.rescore(baseline, like=result.experiment["id"], max_cost=left)
                paid_for.append(self.follow(f"re-scoring {baseline}", started))
                result.comparison = self._compare(result.experiment)

    def estimates(self, **options: Any) -> Iterator[str]:
        """For each eval whose cost can be told."""
        for stored in self.applied["evals"]:
            found = self.client.experiments.estimate(
                stored["name"], version=self.applied["version"]["version"], **options
            )
            if found["cost"] is not None:
                yield f"{stored['name']}: {found['message']}"

    def follow(self, name: str, experiment: Experiment) -> Experiment:
        """Show progress until it ends. Ctrl-C cancels it, and so does the end of the agent's process."""
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

        console = Console(stderr=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        try:
            with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
                bar = progress.add_task(name, total=experiment["summary"]["runs"])
                while experiment["status"] == "running":
                    if self.process and self.process.process.poll() is not None:
                        print(self.process.ended(), file=sys.stderr)
                        return self.client.experiments.cancel(experiment["id"])
                    experiment = self.client.experiments.get(experiment["id"], wait=0.5)
                    label = ": ".join(filter(None, (name, experiment["message"])))
                    progress.update(bar, completed=experiment["summary"]["finished"], description=label)
        except KeyboardInterrupt:
            return self.client.experiments.cancel(experiment["id"])
        return experiment


def _cost(experiment: Experiment, unknown: float) -> float:
    return unknown if experiment["spent"]["cost"] is None else experiment["spent"]["cost"]


@contextmanager
def opened(
    file: EvalFile,
    *,
    reports: Iterable[Path] = (),
    place: Place | None = None,
    url: str | None = None,
    to_all: bool = False,
) -> Iterator[Session]:
    """The agent loads while the server is found or started. `reports` are files that its image must leave out."""
    with ExitStack() as stack:
        place = place or Place(file.folder, file.environment, log_of(file))
        process = stack.enter_context(hosted(file, place, reports))
        evaluators = HostedEvaluators(file, place, stack)
        client = stack.enter_context(connected())
        offer = Offer(client, process, file, reports, url)
        applied = apply(client, evaluators.ready(), offer.declared)
        evaluators.announce(client, applied, stack, to_all=to_all)
        endpoint = stack.enter_context(offer.made(applied["agent"], to_all=to_all))
        yield Session(client, file, applied, process, endpoint, offer)
