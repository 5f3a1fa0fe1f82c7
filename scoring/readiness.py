"""The publish requirement: from the test runs on one fingerprint, which tests stand in the way."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from scoring.aggregate import ResultCode, read_item_result

Result = Literal["passed", "failed", "unscored", "unfinished"]


def result_of(codes: Sequence[ResultCode], repeats: int) -> Result:
    """One test in one test run. It is `unfinished` while a repeat or a score is missing, whatever the cause."""
    if any(run.outcome == "failed" or run.agent_gave_no_answer for run in codes):
        return "failed"
    if len(codes) < repeats or any(run.fault or None in run.scores.values() for run in codes):
        return "unfinished"
    return "passed" if all(run.outcome == "passed" for run in codes) else "unscored"


@lru_cache(maxsize=20_000)
def result_in(item_result: str, repeats: int) -> Result:
    """Remembered, since most tests do the same run after run, and a list counts every test of every run."""
    return result_of(read_item_result(item_result), repeats)


@lru_cache(maxsize=20_000)
def has_a_gap(item_result: str) -> bool:
    return any(None in run.scores.values() for run in read_item_result(item_result))


@dataclass(frozen=True)
class Trial:
    """A test run. Tests go by keys that change whenever what they ask of the agent does."""

    id: str
    number: int
    # When its oldest output was made: a retry or a re-score brings outputs along from an earlier run.
    began: int
    repeats: int
    # It ran to its end. A failure counts either way, so cancelling a run hides nothing.
    whole: bool
    of_all_tests: bool
    results: Mapping[int, Result]
    # The tests in which some check gave no score.
    gaps: frozenset[int] = frozenset()
    # Of the list of tests. A run can start from an older list, which is then no longer all of them.
    revision: int = 0

    def supersedes(self, earlier: "Trial") -> bool:
        return self.began > earlier.number and self.repeats >= earlier.repeats and self.revision >= earlier.revision

    def passes(self) -> bool:
        return self.whole and self.of_all_tests and not {"failed", "unfinished"} & set(self.results.values())


def failures(keys: Iterable[int], trials: Sequence[Trial]) -> dict[int, Trial]:
    """For each test whose failure no later run has cleared, the newest run in which it failed."""
    passing = [trial for trial in trials if trial.passes()]
    return {key: trial for key in keys for trial in trials if _stands(trial, key, passing)}


def _stands(trial: Trial, key: int, passing: Sequence[Trial]) -> bool:
    return trial.results.get(key) == "failed" and not any(
        later.supersedes(trial) and key in later.results for later in passing
    )


def obstacles(has_checks: Mapping[int, bool], trials: Sequence[Trial]) -> tuple[dict[int, str], bool]:
    """Why each test that is in the way is so, by key, and whether any test passed. `trials` are oldest first."""
    failed, whole = failures(has_checks, trials), [trial for trial in trials if trial.whole]
    found = {}
    for key, checked in has_checks.items():
        if key in failed:
            found[key] = _why_failed(key, failed[key], trials)
        elif not any(trial.results.get(key) == ("passed" if checked else "unscored") for trial in whole):
            found[key] = _why_no_result(key, whole)
    return found, any(checked and key not in found for key, checked in has_checks.items())


def _why_failed(key: int, failed: Trial, trials: Sequence[Trial]) -> str:
    if not any(later.number > failed.number and later.results.get(key) == "passed" for later in trials):
        return f"failed in {failed.id}"
    times = f", at least {failed.repeats} times each," if failed.repeats > 1 else ""
    cure = f"all tests run together{times} and none fails"
    return f"failed in {failed.id} and has passed since, but that counts only once {cure}"


def _why_no_result(key: int, trials: Sequence[Trial]) -> str:
    if gapped := [trial for trial in trials if key in trial.gaps]:
        return f"has a check that gave no score in {gapped[-1].id}"
    return "has no result on this version as the test now reads"
