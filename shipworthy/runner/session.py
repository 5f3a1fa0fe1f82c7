"""One command's work on an eval file: it hosts the agent, applies the file to a server, and runs its evals."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from shipworthy.client import Client
from shipworthy.client.experiments import Work
from shipworthy.client.transport import given, path
from shipworthy.errors import ApiError, ShipworthyError
from shipworthy.evalfile.loader import EvalFile
from shipworthy.evalfile.request import apply
from shipworthy.hosting.agents import hosted, log_of
from shipworthy.hosting.endpoints import Registration
from shipworthy.hosting.evaluators import HostedEvaluators
from shipworthy.hosting.processes import AgentProcess, Place
from shipworthy.hosting.worlds import HostedWorlds
from shipworthy.reports.results import Result, SavedReport, brief, command_check, dropped_check, overall
from shipworthy.reports.runs import Runs
from shipworthy.runner.selection import Plan
from shipworthy.runner.server import connected, outlasts_command

if TYPE_CHECKING:
    from shipworthy.client import schemas

Reply = TypeVar("Reply", covariant=True)
MOST_TEST_REPEATS = 5
BLAME_SECONDS = 3
_OF_EVALS_ONLY = ("sample", "stop_early", "no_regression", "label")


class _Api(Protocol[Reply]):
    """What experiments and sweeps have in common."""

    def get(self, name: str, wait: float, /) -> Reply: ...

    def cancel(self, name: str, /) -> Reply: ...


@dataclass
class Session:
    client: Client
    file: EvalFile
    applied: schemas.Applied
    process: AgentProcess | None
    endpoint: int | None
    registration: Registration
    # By image, where this command hosts the agent, evaluators and worlds. Its experiments call that code nowhere else.
    hosts: dict[str, list[int | str]]
    # Its baselines take the place of the server's.
    saved: SavedReport | None = None
    # Where the server's pages are, unless it ends with this command.
    pages: str | None = None
    interrupted: bool = False

    def run_evals(self, plan: Plan, *, max_cost: float | None = None, **options: Any) -> list[Result]:
        """One eval after another, so that each has the agent to itself. They share `max_cost`."""
        apart = {} if plan.is_whole else {"never_baseline": True}
        steps: list[Callable[..., Result]] = [
            partial(self.run_eval, at, items=items, **apart) for at, items in plan.evals.items()
        ]
        steps += [partial(self.run_tests, tests=plan.tests)] if plan.has_tests else []
        results = []
        for step in steps:
            result = step(max_cost=max_cost, **options)
            if max_cost is not None:
                max_cost -= _cost(result.experiment, unknown=max_cost)
                result = replace(result, last_affordable=max_cost <= 0 and step is not steps[-1])
            results.append(result)
            if result.last_affordable or result.experiment["status"] == "cancelled":
                break
        return results

    def run_eval(self, index: int, **options: Any) -> Result:
        part, stored = self.file.spec.evals[index], self.applied["evals"][index]
        for note in stored["notes"]:
            print(f"{part.dataset}: {note}", file=sys.stderr)
        options["concurrency"] = options.get("concurrency") or part.concurrency
        options["saved_baseline"] = self.saved and self.saved.baselines.get(part.name)
        started = self._start(
            path("evals", stored["name"], "experiments"), f"evals.{index}", options, self.client.experiments
        )
        return self._with_dropped(self._with_baselines(self._result(part.name, self.follow(part.name, started))))

    def run_tests(self, *, repeats: int | None = None, **options: Any) -> Result:
        """The file's conversation tests. They are few, so they are never sampled and never stop early."""
        options |= {"repeats": min(repeats or 1, MOST_TEST_REPEATS), **dict.fromkeys(_OF_EVALS_ONLY)}
        experiment = self.follow("tests", self._start("/test-runs", "tests", options, self.client.experiments))
        test_run = self.client.tests.report(self.applied["agent"], experiment["id"])
        ran, every = experiment["summary"]["items"], len(self.applied["tests"])
        if ran < every:
            experiment["selection"] = f"This ran only {ran} of the {every} tests. It says nothing about the others."
        return self._with_dropped(replace(self._result("tests", experiment), test_run=test_run))

    def _with_dropped(self, result: Result) -> Result:
        saved = self.saved.baselines.values() if self.saved else ()
        required = self.applied["had_no_regression"] or any(each and each.get("no_regression") for each in saved)
        return replace(result, dropped=self.applied["dropped"], had_no_regression=required)

    def _start(self, route: str, place: str, options: dict[str, Any], api: _Api[Work]) -> Work:
        """Starts an experiment or a sweep from this file's snapshot, whatever file has been applied since."""
        body = given(**options, endpoint=self.endpoint, hosts=self.hosts or None)
        route = path("snapshots", self.applied["snapshot"]) + route
        start: Callable[[], Work] = partial(self.client.http.request, "POST", route, body, key=os.urandom(16).hex())
        try:
            return start()
        except KeyboardInterrupt:  # It may have started; the same key finds it.
            api.cancel(start()["id"])
            raise
        except ApiError as error:
            if error.detail.startswith("saved_baseline"):
                raise ShipworthyError(f"--baseline: the report is damaged; save it again. {error.detail}") from None
            in_file = error.status == 422 and not error.detail.startswith(("override", "stop_early"))
            raise self.file.document.error(place, error.detail) if in_file else error from None

    def _result(self, name: str, experiment: schemas.ExperimentView) -> Result:
        experiments, url = self.client.experiments, self.pages and self.pages + path("experiments", experiment["id"])
        runs, outcomes = Runs(partial(experiments.runs, experiment["id"]), brief), experiment["summary"]["outcomes"]
        may_fall_short = experiment["kind"] == "eval" and sum(outcomes.values()) > outcomes["passed"]
        failures = self.client.failures.groups(experiment["id"]) if may_fall_short else None
        return Result(name, experiment, experiments.report(experiment["id"]), runs, url=url, failures=failures)

    def _with_baselines(self, result: Result) -> Result:
        regression = self.client.regressions.get(result.experiment["id"])
        return replace(result, regression=regression, as_baseline=self._as_baseline(result.experiment))

    def _refreshed(self, result: Result, experiment: schemas.ExperimentView) -> Result:
        """The result after its baseline or its standing as one has changed."""
        report = self.client.experiments.report(experiment["id"])
        return self._with_baselines(replace(result, experiment=experiment, report=report))

    def accept(self, result: Result) -> Result:
        """Let it be the baseline, whatever its verdict and whatever has left the file."""
        result = replace(result, dropped=(), accepted=True)
        if result.test_run or not result.experiment["barred"]:
            return result
        accepted = self.client.experiments.accept(result.experiment["id"])
        print(f"{result.name}: this run is accepted, and can be a baseline whatever its result.", file=sys.stderr)
        return self._refreshed(result, accepted)

    def _as_baseline(self, experiment: schemas.ExperimentView) -> schemas.SavedBaseline | None:
        try:
            return self.client.regressions.as_baseline(experiment["id"])
        except ApiError as error:
            if error.status != 409:
                raise
            return None

    def rescore_baselines(self, results: list[Result], max_cost: float | None) -> list[Result]:
        """Scores again each baseline whose evaluators have changed, within what is left of `max_cost`."""
        paid_for, settled = [result.experiment for result in results], []
        for result in results:
            left = max_cost and max_cost - sum(_cost(each, unknown=max_cost) for each in paid_for)
            found = result.comparison
            needed = result.experiment["status"] == "completed" and found and found["changed_evaluators"]
            if needed and found and not (found["baseline"]["saved"] or self.interrupted) and (left is None or left > 0):
                baseline, changed = found["baseline"]["id"], ", ".join(found["changed_evaluators"])
                notice = f"evaluators were changed, added or removed ({changed}), so {baseline} is scored again"
                print(f"{result.name}: {notice}.", file=sys.stderr)
                body = given(like=result.experiment["id"], max_cost=left, hosts=self.hosts or None)
                started = self.client.http.request("POST", path("experiments", baseline, "rescore"), body)
                paid_for.append(self.follow(f"re-scoring {baseline}", started))
                result = self._refreshed(result, self.client.experiments.get(result.experiment["id"]))
            settled.append(result)
        return settled

    def estimates(self, plan: Plan, **options: Any) -> Iterator[str]:
        """A line for each eval whose cost can be estimated. A branch gets none, since its evals are not stored."""
        for at, items in () if self.applied["branch"] else plan.evals.items():
            stored = self.applied["evals"][at]
            with suppress(ApiError):  # If anything is wrong, the start will say so.
                version = self.applied["version"]["version"]
                found = self.client.experiments.estimate(stored["name"], version=version, items=items, **options)
                if found["cost"] is not None:
                    yield f"{stored['name']}: {found['message']}"

    def run_sweep(self, index: int, request: dict[str, Any]) -> schemas.SweepView:
        part, name, sweeps = self.file.spec.evals[index], self.applied["evals"][index]["name"], self.client.sweeps
        request = given(concurrency=part.concurrency) | request
        with suppress(ApiError):  # If anything is wrong, the start will say so.
            if not self.applied["branch"]:
                estimate = sweeps.estimate(name, version=self.applied["version"]["version"], **request)
                print(f"{part.name}: {estimate['message']}", file=sys.stderr)
        started = self._start(path("evals", name, "sweeps"), f"evals.{index}.sweep", request, sweeps)
        return self._follow(part.name, started, sweeps, lambda found: (found["agent_calls"], found["runs"]))

    def follow(self, name: str, experiment: schemas.ExperimentView) -> schemas.ExperimentView:
        def counts(found: schemas.ExperimentView) -> tuple[int, int]:
            return found["summary"]["finished"], found["summary"]["runs"]

        return self._follow(name, experiment, self.client.experiments, counts)

    def _follow(self, name: str, work: Work, api: _Api[Work], counts: Callable[[Work], tuple[int, int]]) -> Work:
        """Show progress until it ends. Ctrl-C cancels it, and so does the end of the agent's process."""
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

        console = Console(stderr=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        try:
            with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
                bar = progress.add_task(name, total=counts(work)[1])
                while work["status"] == "running":
                    if self.process and self.process.process.poll() is not None:
                        print(self.process.ended(), file=sys.stderr)
                        # The server blames a crash on the agent only once it has seen this command outlive it.
                        work = api.get(work["id"], BLAME_SECONDS)
                        return api.cancel(work["id"]) if work["status"] == "running" else work
                    work = api.get(work["id"], 0.5)
                    label = ": ".join(filter(None, (name, work["message"])))
                    progress.update(bar, completed=counts(work)[0], description=label)
        except KeyboardInterrupt:
            self.interrupted = True
            return api.cancel(work["id"])
        except ApiError as error:
            if error.status is not None:
                raise
            raise ApiError(f"{error} It went away while {work['id']} ran, so there is no verdict.") from None
        return work


def _cost(experiment: schemas.ExperimentView, unknown: float) -> float:
    return unknown if experiment["spent"]["cost"] is None else experiment["spent"]["cost"]


@contextmanager
def opened(
    file: EvalFile,
    *,
    reports: Iterable[Path] = (),
    place: Place | None = None,
    url: str | None = None,
    to_all: bool = False,
    branch: str | None = None,
    saved: SavedReport | None = None,
) -> Iterator[Session]:
    """Hosts the file's agent, evaluators and worlds, and applies the file. They load while the server is found.

    `reports` are files that the agent's image must leave out.
    """
    if branch:
        print(f"This is the branch {branch}, so nothing that others see will change.", file=sys.stderr)
    with ExitStack() as stack:
        place = place or Place(file.folder, file.environment, log_of(file))
        process = stack.enter_context(hosted(file, place, reports))
        evaluators, worlds = HostedEvaluators(file, place, stack), HostedWorlds(file, place, stack)
        client = stack.enter_context(connected(hold=not to_all, with_models=bool(file.spec.models)))
        registration = Registration(client, process, file, reports, url)
        applied = apply(client, worlds.ready(evaluators.ready()), registration.declared, branch, saved)
        client.http.before_post("/experiments")  # If the file's models need another server, now is the time.
        announced = evaluators.announce(client, applied, stack, to_all=to_all)
        announced += worlds.announce(client, applied["agent"], stack, to_all=to_all)
        endpoint = stack.enter_context(registration.open(applied["agent"], to_all=to_all))
        environment = outlasts_command() and client.http.request("GET", "/me")["environment"]
        pages = client.http.url + path("e", environment) if environment else None
        endpoint, hosts = endpoint or applied["endpoint"], _hosts([registration, *announced])
        yield Session(client, file, applied, process, endpoint, registration, hosts, saved, pages)


def _hosts(registrations: list[Registration]) -> dict[str, list[int | str]]:
    found: dict[str, list[int | str]] = {}
    for registration in registrations:
        for image, hosts in registration.hosts().items():
            found.setdefault(image, []).extend(hosts)
    return found


def promote(session: Session, results: list[Result], live_before: int | None) -> schemas.GateCheck:
    """`run --promote`: makes the tested version live if it passed. The check's verdict decides the exit code.

    The experiments must have been started with `no_regression`.
    """
    if overall(results) != "passed":
        return command_check("promote", overall(results), "Not promoted: it did not pass.")
    if results[0].dropped:
        return dropped_check("promote", results[0].dropped)
    client, tested = session.client, results[0].experiment
    if (live := client.agents.get(tested["agent"])["live"]) not in (live_before, tested["version"]):
        return command_check(
            "promote", "inconclusive", f"Not promoted: version {live} went live meanwhile. Run it again."
        )
    version = client.experiments.make_candidate(tested["id"])["version"] if tested["override"] else tested["version"]
    if version != live and (unmet := _unmet_elsewhere(session, version)):
        detail = "Not promoted. Mend the agent, or promote it by hand, since outside this file it did not pass:"
        return command_check("promote", "failed", detail, ", ".join(unmet))
    try:
        client.agents.promote(tested["agent"], version)
    except ApiError as error:
        if error.status != 409:
            raise
        return command_check("promote", "failed", "Not promoted:", error.detail)
    advice = " Its override is not in your files yet; `shipworthy pull` writes it there." if tested["override"] else ""
    return command_check("promote", "passed", "", f"{tested['agent']} v{version} is live.{advice}")


def _unmet_elsewhere(session: Session, version: int) -> list[str]:
    """The evals and tests that a version ran and did not pass. It has just passed the file's own."""
    found = session.client.tests.readiness(session.applied["agent"], version)
    tests = [test["name"] for test in found["tests"] if test["failed"] and test["id"] not in session.applied["tests"]]
    return [*found["unmet_gates"], *tests]
