"""Whether an experiment is worse than its baseline, when some results on either side are missing.

A missing result could have been a pass or a failure, so each item's difference is known only to lie in a range. The
paired test of `scoring.statistics` is then asked twice: is it worse even at best, and could it be worse at all?
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from scoring.aggregate import ResultCode, read_item_result, scores_given
from scoring.comparison import ITEMS, Figure, Tests
from scoring.statistics import Differences, Estimate, Range, Z, may_be_loss, nearest_to, paired_estimate, shows_loss

_FAILED_THROUGHOUT = ResultCode("asked", None, {})
"""A run that asks a person fails every score."""
ANSWERED = Figure("items", "the share of runs that gave a result")
"""Tested beside the numbers, since the value that stands in for an error may be close to a good one."""


class Counts(NamedTuple):
    """Runs, of one item or of many. A run that a score does not apply to is in none of these."""

    passed: int
    failed: int
    missing: int

    @property
    def total(self) -> int:
        return sum(self)

    @property
    def rate(self) -> Range:
        """The share that passed, from all the missing ones failing to all of them passing."""
        return self.passed / self.total, (self.passed + self.missing) / self.total


def count_runs(runs: Sequence[ResultCode], repeats: int, score: str | None = None) -> Counts:
    """One item's runs, by their outcome or by one score. An error could have gone either way, so it is missing."""
    results = [_result(run, score) for run in runs]
    return Counts(results.count("passed"), results.count("failed"), results.count("missing") + repeats - len(runs))


def _result(run: ResultCode, score: str | None) -> str | None:
    if run.outcome == "asked":
        return "failed"
    if score is None:
        return run.outcome if run.outcome in ("passed", "failed") else "missing"
    if (passed := run.scores.get(score)) is not None:
        return "passed" if passed else "failed"
    # An evaluator that breaks may not get as far as naming its scores.
    return "missing" if run.fault or run.outcome == "error" else None


@dataclass(frozen=True)
class Pair:
    """`items` items whose runs came out alike, in the experiment and in the baseline. Either side may have none."""

    runs: tuple[ResultCode, ...]
    baseline_runs: tuple[ResultCode, ...]
    items: int

    @classmethod
    def of(cls, item_result: str, baseline_item_result: str, items: int) -> "Pair":
        runs, before = read_item_result(item_result), read_item_result(baseline_item_result)
        if any(run.crashed for run in runs):
            # An item that the agent crashed on before, too, has not got worse by crashing.
            before = tuple(_FAILED_THROUGHOUT if run.crashed else run for run in before)
        return cls(runs, before, items)

    def failed_before(self) -> bool:
        return count_runs(self.baseline_runs, len(self.baseline_runs)).failed > 0

    @property
    def is_unscored(self) -> bool:
        """Nothing that passes or fails applies to it, as when it has no expected answer."""
        both = (*self.runs, *self.baseline_runs)
        return bool(self.baseline_runs) and all(map(_has_no_verdict, both))


def _has_no_verdict(run: ResultCode) -> bool:
    """Although nothing went wrong."""
    return run.outcome in ("no_scores", "scored") and not run.fault


@dataclass(frozen=True)
class Outlook:
    """A figure's gain over the baseline, with the missing results at their best and at their worst."""

    best: Estimate | None
    worst: Estimate | None
    # What a gain of 1 is in the figure's own terms.
    unit: float = 1
    # As in `scoring.comparison.Contrast`.
    shares: int = 1
    # Where the gain is a mean over items: the differences that are known, and the range of each other one.
    known: Differences = field(default_factory=Differences)
    ranges: Mapping[Range, int] = field(default_factory=dict)
    # Every item may have fallen, yet they are too few for any loss to be shown.
    is_too_small: bool = False
    # As in `scoring.comparison.Contrast`, of the differences that are known.
    signs: Estimate | None = None

    @classmethod
    def within(cls, ranges: Mapping[Range, int], exact: Sequence[float] = (), unit: float = 1) -> "Outlook":
        known = Differences.of(exact)
        best, worst = (paired_estimate(nearest_to(end, ranges, known)) for end in (1, -1))
        items = len(exact) + sum(ranges.values())
        can_show_loss = shows_loss(paired_estimate(Differences(items, -items, items)), Z)
        all_fell = items > 0 and all(gain < 0 for gain in (*exact, *(least for least, _ in ranges)))
        is_too_small = all_fell and not can_show_loss
        return cls(best, worst, unit, known=known, ranges=ranges, is_too_small=is_too_small)

    @property
    def is_share(self) -> bool:
        """Whether the figure lies between 0 and 1, as a pass rate does."""
        return self.unit == 1 and self.worst is not None and self.worst.limits == (-1, 1)

    def is_loss(self, z: float) -> bool:
        return shows_loss(self.best, z) or (not self.ranges and shows_loss(self.signs, z))

    def may_be_loss(self, z: float) -> bool:
        by_mean = may_be_loss(self.ranges, self.known, z) if self.ranges else shows_loss(self.worst, z)
        return by_mean or shows_loss(self.signs, z)

    def greatest_loss(self, z: float) -> float:
        """The far end of its interval, at worst."""
        return -self.worst.interval(z)[0] * self.unit if self.worst else inf


UNKNOWN = Outlook(None, Estimate(-inf, 0, (-inf, inf)))


def outlooks_of(pairs: Sequence[Pair], repeats: int, baseline_repeats: int) -> dict[Figure, Outlook]:
    """For the share of runs that passed altogether, and for each score. Where nothing passes or fails, for ANSWERED."""
    runs = [run for pair in pairs for run in (*pair.runs, *pair.baseline_runs)]
    measured = {name for run in runs for name in run.measured} - scores_given(runs)
    if not scores_given(runs):
        return {ANSWERED: Outlook.within(_ranges(map(_answers_as_passes, pairs), repeats, baseline_repeats, None))}
    overall = _ranges((pair for pair in pairs if not pair.is_unscored), repeats, baseline_repeats, None)
    return {ITEMS: Outlook.within(overall)} | {
        Figure("scores", name): Outlook.within(_ranges(pairs, repeats, baseline_repeats, name))
        for name in sorted({name for run in runs for name in run.scores} - measured)
    }


def _answers_as_passes(pair: Pair) -> Pair:
    def recoded(runs: Iterable[ResultCode]) -> tuple[ResultCode, ...]:
        return tuple(run._replace(outcome="passed") if _has_no_verdict(run) else run for run in runs)

    return Pair(recoded(pair.runs), recoded(pair.baseline_runs), pair.items)


@dataclass(frozen=True)
class Regressions:
    certain: list[Figure]
    possible: list[Figure]


def find_regressions(outlooks: Mapping[Figure, Outlook], tests: Tests, max_drop: float | None) -> Regressions:
    """A loss that is shown to be at most `max_drop` is allowed: of the goal and, if that is a share, of any share."""
    levels = {figure: tests.z(figure, outlook.shares) for figure, outlook in outlooks.items()}
    if max_drop is not None:
        shares = [figure for figure, outlook in outlooks.items() if outlook.is_share]
        for figure in levels.keys() & (shares if tests.goal in shares else [tests.goal]):
            if outlooks[figure].greatest_loss(levels[figure]) <= max_drop:
                del levels[figure]
    return Regressions(
        certain=[figure for figure, z in levels.items() if outlooks[figure].is_loss(z)],
        possible=[figure for figure, z in levels.items() if outlooks[figure].may_be_loss(z)],
    )


def _ranges(pairs: Iterable[Pair], repeats: int, baseline_repeats: int, score: str | None) -> Counter[Range]:
    """How many items have each range of differences, new minus baseline.

    Whether a score applies may depend on the answer. As many passes as it has lost in that way, beyond those that it
    has gained, have not been shown to hold.
    """
    ranges: Counter[Range] = Counter()
    lost = 0
    for pair in pairs:
        now, before = count_runs(pair.runs, repeats, score), count_runs(pair.baseline_runs, baseline_repeats, score)
        if now.total and before.total:
            ranges[now.rate[0] - before.rate[1], now.rate[1] - before.rate[0]] += pair.items
        else:
            lost += pair.items * (bool(before.passed) - bool(now.passed))
    return ranges + Counter({(-1.0, 0.0): max(lost, 0)})
