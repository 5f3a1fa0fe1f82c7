"""Two experiments, item by item: is the new one better, worse, or can we not tell?"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scoring.aggregate import ResultCode, read_item_result, scores_given
from scoring.statistics import Differences, Interval, Z, corrected_z, items_needed, paired_interval

Verdict = Literal["better", "worse", "undecided"]
Change = Literal["fixed", "broken", "same"]

CAUSES = ("unfinished", "platform", "judge", "unscored")
"""Why a pair is left out. One with several causes counts under the first."""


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


@dataclass(frozen=True, slots=True)
class Paired:
    """`left_out` counts the pairs that are not in `overall`, under each of CAUSES.

    A score's verdict is corrected for `tests`, the number of scores that the baseline gives.
    """

    overall: Difference
    scores: dict[str, Difference]
    left_out: dict[str, int]
    tests: int


class _Item:
    """One experiment's runs of one item."""

    def __init__(self, item_result: str, repeats: int) -> None:
        self.codes = read_item_result(item_result)
        self.finished = len(self.codes) >= repeats
        self.score_names = {name for run in self.codes for name in run.scores}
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
    return None if run.outcome == "no_scores" else run.outcome == "passed"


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

    def result(self, z: float = Z) -> Difference:
        pairs, interval = self._differences.items, paired_interval(self._differences)
        verdict = _verdict(paired_interval(self._differences, z))
        return Difference(
            verdict=verdict,
            difference=self._differences.mean,
            interval=interval,
            pairs=pairs,
            fixed=self._changes["fixed"],
            broken=self._changes["broken"],
            items_needed=items_needed(self._differences) if verdict == "undecided" else None,
            rate=self._new / pairs if pairs else None,
            baseline_rate=self._base / pairs if pairs else None,
        )


def _verdict(interval: Interval | None) -> Verdict:
    if interval is None or interval[0] <= 0 <= interval[1]:
        return "undecided"
    return "better" if interval[0] > 0 else "worse"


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


def compare(groups: Iterable[tuple[str, str, int]], new_repeats: int, base_repeats: int) -> Paired:
    """`groups` holds each distinct (new item result, baseline item result) with its count of items."""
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
    tests = max(1, len(given_before))
    by_score = {name: scores[name].result(corrected_z(tests)) for name in shared}
    return Paired(overall.result(), by_score, overall.left_out, tests)
