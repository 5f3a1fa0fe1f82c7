"""Two experiments, item by item: is the new one better, worse, or can we not tell?"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import nan
from typing import Literal, NamedTuple

from scoring.aggregate import ResultCode, read_item_result, scores_given
from scoring.statistics import Differences, Estimate, Interval, Z, corrected_z, items_needed, paired_estimate

Verdict = Literal["better", "worse", "undecided"]
Change = Literal["fixed", "broken", "same"]

CAUSES = ("unfinished", "platform", "judge", "unscored")
"""Why a pair is left out. One with several causes counts under the first."""


class Figure(NamedTuple):
    """Something that experiments are compared on."""

    kind: Literal["items", "scores", "means", "metrics", "preferences"]
    name: str = ""


ITEMS = Figure("items")
"""The share of runs that passed altogether."""


@dataclass(frozen=True, slots=True)
class Difference:
    """New minus baseline, over `pairs` items. `items_needed` is how many more might settle an undecided verdict."""

    verdict: Verdict
    difference: float | None
    interval: Interval | None
    pairs: int
    fixed: int
    broken: int
    items_needed: int | None
    rate: float | None
    baseline_rate: float | None


@dataclass(frozen=True)
class Contrast:
    """One figure beside the baseline's, before it is tested."""

    # Of the gain, in `unit`s.
    estimate: Estimate | None
    # Where the gain is a mean over items.
    differences: Differences | None
    value: float | None
    baseline_value: float | None
    pairs: int
    fixed: int
    broken: int
    # Negative where lower is better.
    unit: float = 1
    is_directed: bool = True
    # How many figures share one place among the tests, as those of a classifier's single classes do.
    shares: int = 1
    # Where the range is only the span of the values, which one wild value stretches: see `signs_of`.
    signs: Estimate | None = None
    # Where errors could flatter the figure: its gain with those at their worst.
    at_worst: Estimate | None = None

    def _verdict(self, z: float) -> Verdict:
        tests = [each for each in (self.estimate, self.signs) if each and self.is_directed]
        found = next((said for each in tests if (said := _verdict(each.interval(z))) != "undecided"), None)
        is_flattered = found == "better" and self.at_worst and _verdict(self.at_worst.interval(z)) != "better"
        return "undecided" if found is None or is_flattered else found

    def tested(self, z: float = Z) -> Difference:
        verdict = self._verdict(z)
        difference = interval = needed = None
        if self.value is not None and self.baseline_value is not None:
            # Thirds that cancel leave rounding dust, which must not read as a difference.
            difference = round((self.value - self.baseline_value) / self.unit, 12) * self.unit + 0.0
        if self.estimate:
            low, high = sorted(end * self.unit + 0.0 for end in self.estimate.interval())
            interval = low, high
        if verdict == "undecided" and self.differences and self.is_directed:
            needed = items_needed(self.differences)
        counts = self.pairs, self.fixed, self.broken
        return Difference(verdict, difference, interval, *counts, needed, self.value, self.baseline_value)


@dataclass(frozen=True)
class Tests:
    """The figures that are tested side by side. The goal is tested at 95%, and the others are corrected."""

    goal: Figure
    count: int

    @classmethod
    def of(cls, goal: Figure, scores: int, shares: Iterable[int]) -> "Tests":
        return cls(goal, max(1, scores + round(sum(1 / each for each in shares))))

    def among(self, figure: Figure, shares: int = 1) -> int:
        """How many tests its own is corrected for."""
        return 1 if figure == self.goal else self.count * shares

    def z(self, figure: Figure, shares: int = 1) -> float:
        return corrected_z(self.among(figure, shares))


@dataclass(frozen=True, slots=True)
class Paired:
    """`left_out` counts the pairs that are not in the figure ITEMS, under each of CAUSES."""

    contrasts: dict[Figure, Contrast]
    left_out: dict[str, int]
    tests: Tests

    @property
    def figures(self) -> dict[Figure, Difference]:
        return {figure: each.tested(self.tests.z(figure, each.shares)) for figure, each in self.contrasts.items()}


class _Item:
    """One experiment's runs of one item."""

    def __init__(self, item_result: str, repeats: int) -> None:
        self.codes = read_item_result(item_result)
        self.finished = len(self.codes) >= repeats
        self.score_names = {name for run in self.codes for name in run.verdicts}
        self.unreached = any(run.unreached for run in self.codes)
        self.answered = any(run.outcome not in ("error", "asked") for run in self.codes)

    def rate(self, score: str | None) -> float | str:
        """The share of runs that passed, overall or on one score; or else the cause of there being none."""
        if not self.finished:
            return "unfinished"
        spoiled = {run.fault for run in self.codes if score is None or run.scores.get(score) is None}
        for cause in ("platform", "judge"):
            if cause in spoiled:
                return cause
        results = [_result(run, score) for run in self.codes]
        scored = len(results) - results.count(None)
        if not scored:
            return "unscored"
        # Overall, a repeat with no scores is a repeat that did not pass, as it is in the totals.
        return results.count(True) / (len(results) if score is None else scored)


def _result(run: ResultCode, score: str | None) -> bool | None:
    if run.agent_gave_no_answer:
        return False
    if score is not None:
        return run.scores.get(score)
    return None if run.outcome in ("no_scores", "scored") else run.outcome == "passed"


class _Rates(NamedTuple):
    new: float
    base: float

    @property
    def change(self) -> Change:
        if (self.new == 1) == (self.base == 1):
            return "same"
        return "fixed" if self.new == 1 else "broken"


def _pair(new: _Item, base: _Item, score: str | None) -> _Rates | str:
    new_rate, base_rate = new.rate(score), base.rate(score)
    # Being out of reach counts against the one under test, but the baseline's outage makes nothing better.
    if base.unreached and base.finished and not new.unreached:
        base_rate = "platform"
    if isinstance(new_rate, str) or isinstance(base_rate, str):
        return next(cause for cause in CAUSES if cause in (new_rate, base_rate))
    return _Rates(new_rate, base_rate)


def item_rate(item_result: str, repeats: int, score: str | None) -> float:
    """The share of an item's runs that passed, or NaN if it would be left out of a comparison."""
    rate = _Item(item_result, repeats).rate(score)
    return nan if isinstance(rate, str) else rate


def difference(
    new_item_result: str, base_item_result: str, new_repeats: int, base_repeats: int, score: str | None = None
) -> float | None:
    """One item's pass rate, new minus baseline. None when the pair is left out."""
    rates = _pair(_Item(new_item_result, new_repeats), _Item(base_item_result, base_repeats), score)
    return None if isinstance(rates, str) else rates.new - rates.base


def change(
    new_item_result: str, base_item_result: str, new_repeats: int, base_repeats: int, score: str | None = None
) -> Change | None:
    """Fixed: it passes every repeat now, and did not before. Broken: the reverse. None when the pair is left out."""
    rates = _pair(_Item(new_item_result, new_repeats), _Item(base_item_result, base_repeats), score)
    return None if isinstance(rates, str) else rates.change


class _Sums:
    def __init__(self) -> None:
        self._differences = Differences()
        self._new = self._base = 0.0
        self._changes = {"fixed": 0, "broken": 0, "same": 0}
        self.left_out = dict.fromkeys(CAUSES, 0)

    def add(self, pair: _Rates | str, count: int) -> None:
        if isinstance(pair, str):
            self.left_out[pair] += count
            return
        self._differences.add(pair.new - pair.base, count)
        self._new += pair.new * count
        self._base += pair.base * count
        self._changes[pair.change] += count

    def contrast(self) -> Contrast:
        pairs = round(self._differences.items)
        rate, baseline_rate = (self._new / pairs, self._base / pairs) if pairs else (None, None)
        changes = self._changes["fixed"], self._changes["broken"]
        return Contrast(paired_estimate(self._differences), self._differences, rate, baseline_rate, pairs, *changes)


def _verdict(interval: Interval) -> Verdict:
    return "better" if interval[0] > 0 else "worse" if interval[1] < 0 else "undecided"


class _Experiment:
    """What one side's items show of the scores that it gives."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._answered = False

    def add(self, item: _Item) -> None:
        self._names |= item.score_names
        self._answered |= item.answered

    def may_give(self, score: str) -> bool:
        return score in self._names or not self._answered


def compare(
    groups: Iterable[tuple[str, str, int]],
    new_repeats: int,
    base_repeats: int,
    others: Mapping[Figure, Contrast] | None = None,
    goal: Figure = ITEMS,
) -> Paired:
    """`groups` holds each distinct (new item result, baseline item result) with its count of items.

    `others` are the figures that are no pass rates.
    """
    overall = _Sums()
    scores: defaultdict[str, _Sums] = defaultdict(_Sums)
    new_side, base_side = _Experiment(), _Experiment()
    both_unanswered = 0
    given_before: set[str] = set()
    for new_item_result, base_item_result, count in groups:
        new, base = _Item(new_item_result, new_repeats), _Item(base_item_result, base_repeats)
        new_side.add(new)
        base_side.add(base)
        given_before |= scores_given(base.codes)
        pair = _pair(new, base, None)
        overall.add(pair, count)
        names = new.score_names | base.score_names
        for name in names:
            scores[name].add(_pair(new, base, name), count)
        if not (names or new.answered or base.answered or isinstance(pair, str)):
            both_unanswered += count

    # An item that neither agent answered names no score, yet counts against both on each.
    for sums in scores.values():
        sums.add(_Rates(0.0, 0.0), both_unanswered)
    # A score that only one side gives would be paired with nothing but the other side's errors.
    shared = [name for name in sorted(scores) if new_side.may_give(name) and base_side.may_give(name)]
    contrasts = {ITEMS: overall.contrast()} | {Figure("scores", name): scores[name].contrast() for name in shared}
    tests = Tests.of(goal, len(given_before), (each.shares for each in (others or {}).values() if each.is_directed))
    return Paired({**contrasts, **(others or {})}, overall.left_out, tests)
