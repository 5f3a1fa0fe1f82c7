"""The gate: does an experiment meet what its eval requires?

Nothing passes for want of evidence. A check passes only if it would pass however the missing results had turned out,
fails only if it would fail however they had, and is otherwise inconclusive.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from scoring.aggregate import ResultCode, scores_given
from scoring.regression import Counts, Pair, count_runs, find_regressions
from scoring.statistics import tally

Result = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True)
class Requirement:
    """An eval's `require`."""

    items_passed: float | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    cost: float | None = None
    cost_per_item: float | None = None
    p95: float | None = None
    no_regression: bool = False


@dataclass(frozen=True)
class Usage:
    """What the agent's calls took. A call that was never made has neither a cost nor a duration."""

    known_cost: float = 0
    cost_is_whole: bool = False
    p95: float | None = None
    # Passed: within the limit that is required.
    durations: Counts = Counts(0, 0, 0)  # noqa: RUF009


@dataclass(frozen=True)
class Evidence:
    """All that the gate looks at."""

    # Every item of the experiment, beside its runs in the baseline.
    pairs: Sequence[Pair]
    repeats: int
    # The items marked `must_pass`. They are in `pairs` too.
    must_pass: Sequence[Pair] = ()
    # The baseline's items that were removed or edited, if the agent changed too. They have no runs.
    removed: Sequence[Pair] = ()
    # The scores that the evaluators set out to give.
    score_names: Sequence[str] = ()
    # Those that gave none at all, as `reference` does where no item has an expected answer.
    idle_evaluators: Sequence[str] = ()
    usage: Usage = Usage()
    # None if there is no baseline.
    baseline_repeats: int | None = None
    needs_baseline: bool = True
    changed_evaluators: Sequence[str] = ()
    status: str = "completed"
    stopped_as_worse: bool = False
    # What the items are called.
    noun: str = "items"

    def runs(self) -> Iterator[ResultCode]:
        """One run of each kind that there is."""
        return (run for pair in self.pairs for run in pair.runs)

    def has_results(self) -> bool:
        return any(run.outcome in ("passed", "failed", "asked") for run in self.runs())


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Result
    # In our own words and figures. What a user named goes in `names`, so that a report can keep it as text.
    detail: str
    names: str = ""


@dataclass(frozen=True)
class Gate:
    result: Result
    checks: list[Check]


def decide(require: Requirement, evidence: Evidence) -> Gate:
    checks = [*_answer_checks(require, evidence), *_usage_checks(require, evidence), *_ending_checks(evidence)]
    found = {check.verdict for check in checks}
    return Gate("failed" if "failed" in found else "passed" if found == {"passed"} else "inconclusive", checks)


def _answer_checks(require: Requirement, evidence: Evidence) -> Iterator[Check]:
    if require.items_passed is not None:
        items = _count_items(evidence.pairs, evidence.repeats)
        yield _share("items_passed", items, require.items_passed, evidence.noun)
    for name, needed in require.scores.items():
        yield _score(name, needed, evidence)
    if require.no_regression:
        yield Check("no_regression", *_regression(evidence))
        if guarded := [pair for pair in evidence.must_pass if not pair.failed_before()]:
            yield _must_pass(_count_items(guarded, evidence.repeats))
    # The checks on whole items rest on every score.
    if (require.items_passed is not None or require.no_regression) and (unapplied := _unapplied(evidence)):
        yield Check("unapplied", "inconclusive", "these fit no item, so they checked nothing:", ", ".join(unapplied))


def _count_items(pairs: Iterable[Pair], repeats: int) -> Counts:
    items = {"passed": 0, "failed": 0, "missing": 0}
    for pair in pairs:
        runs = count_runs(pair.runs, repeats)
        items["failed" if runs.failed else "missing" if runs.missing else "passed"] += pair.items
    return Counts(**items)


def _reaches(counts: Counts, share: float) -> Result:
    needed = Fraction(str(share)) * counts.total
    if counts.passed + counts.missing < needed:
        return "failed"
    return "passed" if counts.total and counts.passed >= needed else "inconclusive"


def _share(name: str, counts: Counts, share: float, noun: str) -> Check:
    detail = f"{tally(counts.passed, counts.total)} {noun} passed; {share * 100:.10g}% must."
    return Check(name, _reaches(counts, share), detail + _undecided(counts))


def _undecided(counts: Counts) -> str:
    return f" Errors, broken evaluators or missing scores leave {counts.missing} undecided." if counts.missing else ""


def _score(name: str, share: float, evidence: Evidence) -> Check:
    each = [[runs * pair.items for runs in count_runs(pair.runs, evidence.repeats, name)] for pair in evidence.pairs]
    counts = Counts(*map(sum, zip((0, 0, 0), *each, strict=True)))
    known = dict.fromkeys([*evidence.score_names, *(score for run in evidence.runs() for score in run.scores)])
    if name in known:
        return _share(f"scores.{name}", counts, share, "runs")
    verdict: Result = "inconclusive" if counts.missing and not evidence.has_results() else "failed"
    return Check(f"scores.{name}", verdict, "no score has this name. The scores are:", ", ".join(known) or "none")


def _unapplied(evidence: Evidence) -> list[str]:
    """The scores and evaluators that had nothing to say of any run, although some runs were scored without a hitch."""
    scored = [run for run in evidence.runs() if run.outcome in ("passed", "failed") and not run.fault]
    named = {name for run in scored for name in run.scores}
    return [*sorted(named - scores_given(evidence.runs())), *evidence.idle_evaluators] if scored else []


def _regression(evidence: Evidence) -> tuple[Result, str, str]:
    if not evidence.has_results():
        return "inconclusive", "no run was scored.", ""
    if evidence.baseline_repeats is None and not evidence.needs_baseline:
        return "passed", "this is the first run of the live version, so there is nothing to compare it with.", ""
    if evidence.changed_evaluators:
        return "inconclusive", "the baseline was scored by other evaluators:", ", ".join(evidence.changed_evaluators)
    found = find_regressions([*evidence.pairs, *evidence.removed], evidence.repeats, evidence.baseline_repeats or 1)
    if None in found.certain:
        return "failed", "it is worse than the baseline.", ""
    if found.certain:
        return "failed", "it is worse than the baseline on:", ", ".join(filter(None, found.certain))
    if found.possible:
        scores = "" if None in found.possible else ", ".join(filter(None, found.possible))
        return "inconclusive", f"{_gaps(evidence)} It may be worse{' on:' if scores else '.'}", scores
    if found.too_few:
        return "inconclusive", "no item passed, and there are too few to show whether that is chance.", ""
    if evidence.baseline_repeats is None:
        return "passed", "there is no baseline, but it is not shown to be worse than one that passed every item.", ""
    return "passed", "it is not shown to be worse than the baseline.", ""


def _gaps(evidence: Evidence) -> str:
    """What is missing from the comparison."""
    if evidence.baseline_repeats is None:
        return "there is no baseline, so each item counts as having passed before."
    pairs = [pair for pair in evidence.pairs if not pair.is_unscored]
    before = sum(pair.items for pair in pairs if count_runs(pair.baseline_runs, evidence.baseline_repeats).missing)
    now = sum(pair.items for pair in pairs if count_runs(pair.runs, evidence.repeats).missing)
    total = sum(pair.items for pair in evidence.pairs)
    gaps = [f"the baseline has no result for {before} of {total} items"] if before else []
    gaps += [f"errors, broken evaluators or missing scores leave {now} of {total} items undecided"] if now else []
    removed = sum(pair.items for pair in evidence.removed)
    gaps += [f"{removed} of the baseline's items were removed or edited while the agent changed"] if removed else []
    return (", and ".join(gaps) or "some items have lost a score that they passed") + "."


def _must_pass(items: Counts) -> Check:
    detail = f"{items.failed} of {items.total} must-pass items broke."
    return Check("must_pass", _reaches(items, 1), detail + _undecided(items))


def _usage_checks(require: Requirement, evidence: Evidence) -> Iterator[Check]:
    usage = evidence.usage
    if require.cost is not None:
        yield _cost("cost", require.cost, usage.known_cost, usage.cost_is_whole)
    if require.cost_per_item is not None:
        items = sum(pair.items for pair in evidence.pairs)
        yield _cost("cost_per_item", require.cost_per_item, usage.known_cost / items, usage.cost_is_whole)
    if require.p95 is not None:
        seen = "unknown, as no call was timed" if usage.p95 is None else f"{usage.p95:.3g} s"
        untimed = f" {usage.durations.missing} runs were not timed." if usage.durations.missing else ""
        yield Check("p95", _reaches(usage.durations, 0.95), f"{seen}; at most {require.p95:g} s is allowed.{untimed}")


def _cost(name: str, limit: float, known: float, is_whole: bool) -> Check:
    allowed = f"at most ${limit:g} is allowed."
    # Sums of floats can end a hair above a limit that they equal.
    if round(known, 10) > limit:
        return Check(name, "failed", f"{'' if is_whole else 'at least '}${known:.4g}; {allowed}")
    if is_whole:
        return Check(name, "passed", f"${known:.4g}; {allowed}")
    cause = "a run was not made, reported no usage, or used a model that has no price"
    return Check(name, "inconclusive", f"unknown, as {cause}; {allowed}")


def _ending_checks(evidence: Evidence) -> Iterator[Check]:
    if evidence.stopped_as_worse:
        yield Check("stop_early", "failed", "it was stopped as worse than the baseline.")
    if evidence.status != "completed":
        yield Check("status", "inconclusive", f"the experiment ended as {evidence.status}.")
