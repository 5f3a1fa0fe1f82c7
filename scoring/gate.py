"""The gate: does an experiment meet what its eval requires?

Nothing passes for want of evidence. A check passes only if it would pass however the missing results had turned out,
fails only if it would fail however they had, and is otherwise inconclusive.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import islice
from math import inf
from typing import Literal

from scoring.aggregate import ResultCode, scores_given
from scoring.comparison import ITEMS, Figure, Tests
from scoring.regression import Counts, Outlook, Pair, count_runs, find_regressions, outlooks_of
from scoring.statistics import Range, Z, figure, tally

Result = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True)
class Requirement:
    """An eval's `require`."""

    items_passed: float | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    cost: float | None = None
    cost_per_item: float | None = None
    p95: float | None = None
    at_least: Mapping[str, float] = field(default_factory=dict)
    at_most: Mapping[str, float] = field(default_factory=dict)
    # True, or the `max_drop` that it allows.
    no_regression: bool | Mapping[str, float] = False
    # It is to go live, so it needs `no_regression` beside all else.
    promotion: bool = False

    @property
    def max_drop(self) -> float | None:
        return self.no_regression.get("max_drop") if isinstance(self.no_regression, Mapping) else None

    def for_scores(self, evidence: "Evidence") -> "Requirement":
        """A limit on cost or time alone must not let wrong answers through."""
        named = self.items_passed is not None or self.scores or self.at_least or self.at_most or self.no_regression
        numbers = bool(evidence.numbers_without_threshold)
        items_passed = self.items_passed if named else None if numbers and not evidence.has_verdicts() else 1
        no_regression = self.no_regression or self.promotion or (numbers and not named)
        return replace(self, items_passed=items_passed, no_regression=no_regression)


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
    # The items marked `must_pass`. They are in `pairs` or `removed` too.
    must_pass: Sequence[Pair] = ()
    # The items of earlier runs that were removed or edited, if the agent changed too. They have no runs.
    removed: Sequence[Pair] = ()
    # The scores that the evaluators set out to give.
    score_names: Sequence[str] = ()
    # Those that gave none at all, as `reference` does where no item has an expected answer.
    idle_evaluators: Sequence[str] = ()
    # Of means, metrics and preferences: the least and the most that each can be, and how each may have changed.
    values: Mapping[str, Range] = field(default_factory=dict)
    outlooks: Mapping[Figure, Outlook] = field(default_factory=dict)
    runs_with_values: Mapping[str, int] = field(default_factory=dict)
    goal: Figure = ITEMS
    # Other names for scores: an evaluator's, where it gives only one.
    aliases: Mapping[str, str] = field(default_factory=dict)
    usage: Usage = Usage()
    # None if there is no baseline.
    baseline_repeats: int | None = None
    needs_baseline: bool = True
    changed_evaluators: Sequence[str] = ()
    # The baseline was first run with these scores, and they were taken away while the agent changed.
    dropped_scores: Sequence[str] = ()
    status: str = "completed"
    stopped_as_worse: bool = False
    # What the items are called.
    noun: str = "items"

    def runs(self) -> Iterator[ResultCode]:
        """One run of each kind that there is."""
        return (run for pair in self.pairs for run in pair.runs)

    def has_results(self) -> bool:
        is_known = any(least > -inf for least, _ in self.values.values())
        return is_known or any(run.outcome in ("passed", "failed", "scored", "asked") for run in self.runs())

    def has_verdicts(self) -> bool:
        """Whether any score passes or fails."""
        return bool(scores_given(self.runs()))

    @property
    def numbers_without_threshold(self) -> list[Figure]:
        with_verdicts = scores_given(self.runs())
        return [figure for figure in self.outlooks if figure.name not in with_verdicts]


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
    require = require.for_scores(evidence)
    checks = [*_answer_checks(require, evidence), *_usage_checks(require, evidence), *_ending_checks(evidence)]
    found = {check.verdict for check in checks}
    return Gate("failed" if "failed" in found else "passed" if found == {"passed"} else "inconclusive", checks)


def _answer_checks(require: Requirement, evidence: Evidence) -> Iterator[Check]:
    if require.items_passed is not None:
        items = _count_items(evidence.pairs, evidence.repeats)
        yield _share("items_passed", items, require.items_passed, evidence.noun)
    for name, needed in require.scores.items():
        yield _score(name, needed, evidence)
    for side, limits in (("at_least", require.at_least), ("at_most", require.at_most)):
        yield from (_limit(side, name, limit, evidence) for name, limit in limits.items())
    if evidence.goal != ITEMS and evidence.goal.name not in _known_figures(evidence):
        yield _unknown("goal", _known_figures(evidence), evidence)
    if require.no_regression:
        yield Check("no_regression", *_regression(evidence, require.max_drop))
        if guarded := [pair for pair in evidence.must_pass if not pair.failed_before()]:
            yield _must_pass(guarded, evidence)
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


def _count_score(name: str, evidence: Evidence) -> Counts:
    each = [[runs * pair.items for runs in count_runs(pair.runs, evidence.repeats, name)] for pair in evidence.pairs]
    return Counts(*map(sum, zip((0, 0, 0), *each, strict=True)))


def _known_scores(evidence: Evidence) -> dict[str, None]:
    return dict.fromkeys([*evidence.score_names, *(score for run in evidence.runs() for score in run.scores)])


def _known_figures(evidence: Evidence) -> dict[str, object]:
    return {**_known_scores(evidence), **evidence.values}


def _score(name: str, share: float, evidence: Evidence) -> Check:
    check, name = f"scores.{name}", evidence.aliases.get(name, name)
    if name in evidence.values and name not in scores_given(evidence.runs()):
        return Check(check, "failed", "this is a number, which neither passes nor fails. Use `at_least` or `at_most`.")
    if name in _known_scores(evidence):
        return _share(check, _count_score(name, evidence), share, "runs")
    return _unknown(check, _known_scores(evidence), evidence)


def _unknown(check: str, known: Iterable[str], evidence: Evidence) -> Check:
    """An evaluator that broke throughout may not have got as far as naming its scores."""
    verdict: Result = "failed" if evidence.has_results() else "inconclusive"
    return Check(check, verdict, "no score has this name. The scores are:", ", ".join(islice(known, 30)) or "none")


def _limit(side: str, name: str, limit: float, evidence: Evidence) -> Check:
    """On a mean or a metric, or else on a score's pass rate."""
    check, name = f"{side}.{name}", evidence.aliases.get(name, name)
    if name not in _known_figures(evidence):
        return _unknown(check, _known_figures(evidence), evidence)
    given = sum(pair.items for pair in evidence.pairs for run in pair.runs if _gives(run, name))
    if (bare := given - evidence.runs_with_values.get(name, given)) > 0:
        return Check(check, "inconclusive", f"unknown, as {bare} runs got this score without a number.")
    counts = _count_score(name, evidence)
    rate = counts.rate if name in scores_given(evidence.runs()) else (-inf, inf)
    least, most = evidence.values.get(name, rate)
    # Sums of floats can end a hair short of a limit that they equal.
    met = [round((end - limit) * (1 if side == "at_least" else -1), 12) >= 0 for end in (least, most)]
    seen = "unknown" if least == -inf else f"{figure(least)} to {figure(most)}"
    seen = figure(least) if least == most else f"{seen}, as results are missing"
    verdict: Result = "passed" if all(met) else "inconclusive" if any(met) else "failed"
    return Check(check, verdict, f"{seen}; it must be {side.replace('_', ' ')} {limit:g}.")


def _gives(run: ResultCode, score: str) -> bool:
    return run.scores.get(score) is not None or score in run.measured


def _unapplied(evidence: Evidence) -> list[str]:
    """The scores and evaluators that had nothing to say of any run, although some runs were scored without a hitch."""
    scored = [run for run in evidence.runs() if run.outcome in ("passed", "failed", "scored") and not run.fault]
    named = {name for run in scored for name in run.scores}
    given = scores_given(evidence.runs()) | {name for run in evidence.runs() for name in run.measured}
    return [*sorted(named - given), *evidence.idle_evaluators] if scored else []


def _names(figures: Iterable[Figure]) -> str:
    return ", ".join(islice(dict.fromkeys(each.name for each in figures), 30))


def _regression(evidence: Evidence, max_drop: float | None) -> tuple[Result, str, str]:
    if not evidence.has_results():
        return "inconclusive", "no run was scored.", ""
    if evidence.baseline_repeats is None and not evidence.needs_baseline:
        return _first_run(evidence)
    if evidence.changed_evaluators:
        return "inconclusive", "the baseline was scored by other evaluators:", ", ".join(evidence.changed_evaluators)
    pairs = [*evidence.pairs, *evidence.removed]
    outlooks = outlooks_of(pairs, evidence.repeats, evidence.baseline_repeats or 1) | dict(evidence.outlooks)
    scores = len(scores_given(run for pair in pairs for run in pair.baseline_runs))
    tests = Tests.of(evidence.goal, scores, (each.shares for each in evidence.outlooks.values()))
    found = find_regressions(outlooks, tests, max_drop)
    if ITEMS in found.certain:
        return "failed", "it is worse than the baseline.", ""
    if found.certain:
        return "failed", "it is worse than the baseline on:", _names(found.certain)
    if found.possible:
        names = "" if ITEMS in found.possible else _names(found.possible)
        return "inconclusive", f"{_gaps(evidence)} It may be worse{' on:' if names else '.'}", names
    if evidence.dropped_scores:
        detail = "run the live version first, since these scores were removed while the agent changed:"
        return "inconclusive", detail, ", ".join(evidence.dropped_scores[:30])
    return _no_loss_shown(evidence, outlooks, max_drop)


def _first_run(evidence: Evidence) -> tuple[Result, str, str]:
    total = sum(pair.items for pair in evidence.pairs)
    spoiled = sum(pair.items for pair in evidence.pairs if all(run.fault for run in pair.runs))
    if spoiled > total / 2:
        return "inconclusive", f"errors or broken evaluators leave {spoiled} of {total} items without a result.", ""
    return "passed", "this is the first run of the live version, so there is nothing to compare it with.", ""


def _no_loss_shown(
    evidence: Evidence, outlooks: Mapping[Figure, Outlook], max_drop: float | None
) -> tuple[Result, str, str]:
    if (goal := outlooks.get(evidence.goal)) is None or goal.worst is None:
        return "inconclusive", "nothing that can be better or worse was measured for its goal:", evidence.goal.name
    if max_drop is not None:
        loss = goal.greatest_loss(Z)
        if loss > max_drop:
            return "inconclusive", f"a loss of up to {figure(loss)} is not ruled out; {max_drop:g} is allowed.", ""
        return "passed", f"any loss is shown to be at most {figure(max(loss, 0))}; {max_drop:g} is allowed.", ""
    if goal.is_too_small or outlooks.get(ITEMS, goal).is_too_small:
        return (
            "inconclusive",
            "every item may have got worse, and there are too few items to show whether that is chance.",
            "",
        )
    if evidence.baseline_repeats is None:
        return "passed", "there is no baseline, but it is not shown to be worse than one that passed every item.", ""
    return "passed", "it is not shown to be worse than the baseline.", ""


def _has_gap(runs: Sequence[ResultCode], repeats: int) -> bool:
    return count_runs(runs, repeats).missing > sum(run.outcome == "scored" for run in runs)


def _gaps(evidence: Evidence) -> str:
    """What is missing from the comparison."""
    gaps = ["there is no baseline, so each item counts as having had the best result before"]
    if evidence.baseline_repeats is not None:
        pairs = [pair for pair in evidence.pairs if not pair.is_unscored]
        before = sum(pair.items for pair in pairs if _has_gap(pair.baseline_runs, evidence.baseline_repeats))
        now = sum(pair.items for pair in pairs if _has_gap(pair.runs, evidence.repeats))
        total = sum(pair.items for pair in evidence.pairs)
        gaps = [f"the baseline has no result for {before} of {total} items"] if before else []
        gaps += [f"errors, broken evaluators or missing scores leave {now} of {total} items undecided"] if now else []
    removed = sum(pair.items for pair in evidence.removed)
    gaps += [f"{removed} of the earlier items were removed or edited while the agent changed"] if removed else []
    return (
        ", and ".join(gaps)
        or "some items lack a score or a figure that would show it, or a pairwise judge mostly contradicted itself"
    ) + "."


def _must_pass(guarded: Sequence[Pair], evidence: Evidence) -> Check:
    if evidence.has_results() and not evidence.has_verdicts():
        return Check("must_pass", "inconclusive", "no score passes or fails, so no item can. Give one a `threshold`.")
    items, removed = _count_items(guarded, evidence.repeats), sum(pair.items for pair in guarded if not pair.runs)
    detail = f"{items.failed} of {items.total} must-pass items broke."
    detail += f" While the agent changed, the dataset lost, edited or unmarked {removed} of them." if removed else ""
    return Check("must_pass", _reaches(items, 1), detail + _undecided(items._replace(missing=items.missing - removed)))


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
