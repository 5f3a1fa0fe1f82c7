"""What to do after a run."""

import shlex
from collections.abc import Iterator

from shipworthy.client.experiments import Experiment
from shipworthy.running.results import Result, overall


def _is_whole(experiment: Experiment) -> bool:
    ended = experiment["status"] == "completed" and not experiment["partial"]
    return ended and not (experiment["override"] or experiment["sample"])


def next_steps(results: list[Result], live: int | None, *, saved: bool) -> Iterator[str]:
    """For a run without --promote. A `saved` baseline does not follow the live version."""
    for result in results:
        yield from _about_baselines(result, live, saved)
    tested = results[0].experiment
    if saved or tested["branch"] or live in (None, tested["version"]) or not _is_whole(tested):
        return
    version = tested["version"]
    yield f"v{version} is not live. Runs are compared with the live version, v{live}, until you promote another."
    if any(result.experiment["barred"] for result in results):
        return
    promote = f"shipworthy agents promote {shlex.quote(tested['agent'])} {version}"
    if overall(results) == "passed":
        yield f"To make it live, and the baseline: {promote}"
    elif overall(results) == "failed":
        yield f"To make it live, and the baseline, although it failed: {promote}"


def _about_baselines(result: Result, live: int | None, saved: bool) -> Iterator[str]:
    experiment, errors = result.experiment, result.experiment["summary"]["outcomes"]["error"]
    if experiment["verdict"] == "worse" and result.verdict == "passed":
        yield f"{result.name} passed although it is worse. To fail it, add `no_regression: true` to its `require`."
    if experiment["verdict"] == "worse" and errors:
        yield f"In {result.name}, {errors} errors count against it. Remove their cause, and run it again."
    would_be_baseline = live is None or (experiment["version"] == live and not experiment["branch"])
    if experiment["barred"] and would_be_baseline and not experiment["override"]:
        how = "run it again with --accept" if saved else f"shipworthy experiments accept {experiment['id']}"
        yield f"This run of {result.name} will not be a baseline. If its results are as intended: {how}"
