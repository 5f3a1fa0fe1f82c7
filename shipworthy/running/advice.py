"""What a run is compared with, and what to do next."""

import shlex
from collections.abc import Iterator

from shipworthy.client.experiments import Experiment
from shipworthy.running.results import Result, overall


def no_baseline(experiment: Experiment, live: int | None) -> str:
    if experiment["branch"]:
        cause = "run it on the main branch, or pass a report from there as --baseline"
    elif live is None:
        cause = "no version is live, and it takes an admin's token to promote one"
    elif experiment["version"] == live and _is_whole(experiment):
        cause = f"this is the first whole run on the live version, v{live}. Later runs are compared with it"
    else:
        cause = f"that is a whole run of this eval on the live version, v{live}, without --set or --sample"
    return f"There is no baseline yet: {cause}."


def _is_whole(experiment: Experiment) -> bool:
    ended = experiment["status"] == "completed" and not experiment["partial"]
    return ended and not (experiment["override"] or experiment["sample"])


def next_steps(results: list[Result], live: int | None, *, saved: bool) -> Iterator[str]:
    """For a run without --promote. A `saved` baseline does not follow the live version."""
    worse = [each for each in results if each.comparison and each.comparison["verdict"] == "worse"]
    for result in worse:
        if result.verdict == "passed":
            yield f"{result.name} passed although it is worse. To fail it, add `no_regression: true` to its `require`."
        if result.regression and not result.regression["surely_worse"]:
            yield f"{result.name} is worse only because errors count against it. Remove their cause, and run it again."
    tested = results[0].experiment
    if saved or tested["branch"] or live in (None, tested["version"]) or not _is_whole(tested):
        return
    version = tested["version"]
    yield f"v{version} is not live. Runs are compared with the live version, v{live}, until you promote another."
    if worse:
        return
    promote = f"shipworthy agents promote {shlex.quote(tested['agent'])} {version}"
    if overall(results) == "passed":
        yield f"To make it live, and the baseline: {promote}"
    elif overall(results) == "failed":
        yield f"To make it live, and the baseline, although it failed: {promote}"
