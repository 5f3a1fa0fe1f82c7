"""The mean of a numeric score: in one experiment, against another's, and when some values are missing.

An item counts once, with the mean of its repeats. A run in which the agent gave no answer counts with the worst value
of the score's range, so an error never drops out of a mean.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import fsum, inf, nan

from scoring.comparison import Contrast
from scoring.measures import Column, Ending, Measures, empty_column, range_of, span_of
from scoring.regression import Outlook
from scoring.scores import Scale
from scoring.statistics import Differences, Interval, Range, paired_estimate, share_interval, signs_of

Link = tuple[int | None, int | None]
"""An item's position in the experiment and in the baseline. None where that side lacks it."""
BINS = 10
_NO_ANSWER = frozenset({Ending.CRASHED, Ending.ASKED, Ending.UNREACHED})
# Rounding dust must not read as a change.
DUST = 1e-12


@dataclass(frozen=True)
class Axis:
    """A score's range, from its worst value to its best."""

    worst: float
    best: float
    # If not, no value is better than another, and the ends are merely the least and the most.
    is_directed: bool = True
    # If not, the ends are only the furthest values that were seen.
    is_bounded: bool = True

    @classmethod
    def of(cls, scale: Scale, values: Range) -> "Axis":
        low, high = values
        is_bounded = bool(scale.bounds) or (low, high) == (0, 1)
        if low == high:
            # The other end must still lie somewhere, or an error would cost nothing.
            low, high = low - abs(low), high + abs(high)
        worst, best = (high, low) if scale.lower_is_better else (low, high)
        return cls(worst, best, scale.lower_is_better is not None, is_bounded)

    @property
    def unit(self) -> float:
        """What a gain of the whole range adds to the value."""
        return (self.best - self.worst) or 1.0

    def grade(self, value: float) -> float:
        """From 0 for the worst value to 1 for the best."""
        return (value - self.worst) / self.unit


def axis_of(name: str, *sides: Measures) -> Axis:
    """One that fits the values of all these experiments. It has a direction if any of them gives it one."""
    if not (known := [side for side in sides if name in side.scales]):
        return Axis(0.0, 1.0)
    scale = min((side.scales[name] for side in known), key=lambda each: each.lower_is_better is None)
    ranges = [side.ranges[name] for side in known]
    if len({tuple(each) for each in ranges}) > 1:
        ranges = [scale.bounds or range_of(*(side.values[name] for side in known))]
    return Axis.of(scale, ranges[0])


@dataclass(frozen=True)
class Numbers:
    """One score's values in one experiment."""

    measures: Measures
    column: Column

    @classmethod
    def of(cls, measures: Measures, name: str) -> "Numbers":
        return cls(measures, measures.values.get(name) or empty_column(len(measures.endings)))

    @cached_property
    def whole(self) -> list[float]:
        """Each item's mean, or NaN if any of its runs lacks a value."""
        repeats = self.measures.repeats
        if repeats == 1:
            return list(self.column)
        return [sum(runs) / repeats for runs in zip(*[iter(self.column)] * repeats, strict=True)]

    def _runs(self, position: int) -> tuple[list[float], list[int]]:
        """An item's values, and the endings of its runs that have none."""
        runs = [(self.column[run], self.measures.endings[run]) for run in self.measures.runs_of(position)]
        return [value for value, _ in runs if value == value], [ending for value, ending in runs if value != value]

    def counted(self, axis: Axis, *, as_baseline: bool = False) -> list[float]:
        """Each item's mean, with errors at the worst. NaN leaves an item out."""
        # The baseline's outage makes nothing better.
        errors = _NO_ANSWER - {Ending.UNREACHED} if as_baseline else _NO_ANSWER

        def mended(position: int) -> float:
            values, endings = self._runs(position)
            values += [axis.worst for ending in endings if ending in errors and axis.is_directed]
            return sum(values) / len(values) if values else nan

        return [mean if mean == mean else mended(position) for position, mean in enumerate(self.whole)]

    def possible(self, position: int | None, axis: Axis) -> Range | None:
        """The least and the most that an item's grade can be. None if the score does not apply to it."""
        if position is None:
            return 0.0, 1.0
        if (mean := self.whole[position]) == mean:
            return (axis.grade(mean),) * 2
        values, endings = self._runs(position)
        known, count = sum(map(axis.grade, values)), len(values) + len(endings) - endings.count(Ending.SCORED)
        unknown = count - len(values) - endings.count(Ending.ASKED)
        return (known / count, (known + unknown) / count) if count else None

    def crashed(self, position: int | None) -> bool:
        return position is not None and set(self._runs(position)[1]) == {Ending.CRASHED}


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    runs: int


@dataclass(frozen=True)
class MeanTotals:
    mean: float | None
    mean_interval: Interval | None
    lower_is_better: bool | None
    range: Range
    histogram: list[Bin]


def mean_totals(measures: Measures, name: str) -> MeanTotals:
    axis, numbers = axis_of(name, measures), Numbers.of(measures, name)
    means = [mean for mean in numbers.counted(axis) if mean == mean]
    values = measures.ranges[name]
    scale = measures.scales[name].lower_is_better, values, _histogram(numbers.column, values)
    if not means:
        return MeanTotals(None, None, *scale)
    ends = share_interval(Differences.of(list(map(axis.grade, means))))
    low, high = sorted(axis.worst + end * axis.unit for end in ends)
    return MeanTotals(fsum(means) / len(means), (low, high), *scale)


def _histogram(column: Column, values: Range) -> list[Bin]:
    """A bin for each value if there are few, and otherwise bins of equal width."""
    counts, (low, high) = Counter([value for value in column if value == value]), values
    if len(counts) <= BINS:
        return [Bin(value, value, runs) for value, runs in sorted(counts.items())]
    edges, ordered = [low + (high - low) * at / BINS for at in range(BINS)] + [high], sorted(counts.elements())
    cuts = [0, *(bisect(ordered, edge - DUST * (high - low)) for edge in edges[1:-1]), len(ordered)]
    return [Bin(edges[at], edges[at + 1], cuts[at + 1] - cuts[at]) for at in range(BINS)]


def possible_mean(measures: Measures, name: str) -> Range:
    """The least and the most that the mean can be, however the missing values had turned out."""
    axis, numbers = axis_of(name, measures), Numbers.of(measures, name)
    whole = [mean for mean in numbers.whole if mean == mean]
    gaps = (numbers.possible(position, axis) for position, mean in enumerate(numbers.whole) if mean != mean)
    others = [each for each in gaps if each is not None]
    if not (whole or others) or not (axis.is_bounded or all(least == most for least, most in others)):
        return -inf, inf
    ends = ([*whole, *(axis.worst + each[end] * axis.unit for each in others)] for end in (0, 1))
    least, most = sorted(fsum(values) / len(values) for values in ends)
    return least, most


def _contrast(now: Sequence[float], before: Sequence[float], links: Sequence[Link], axis: Axis) -> Contrast:
    both = ((now[new], before[base]) for new, base in links if new is not None and base is not None)
    pairs = [(new, base) for new, base in both if new == new and base == base]
    changes = [(new - base) / axis.unit for new, base in pairs]
    differences = Differences.of(changes)
    fixed, broken = _directions(changes) if axis.is_directed else (0, 0)
    return Contrast(
        estimate=paired_estimate(differences),
        differences=differences,
        value=fsum(new for new, _ in pairs) / len(pairs) if pairs else None,
        baseline_value=fsum(base for _, base in pairs) / len(pairs) if pairs else None,
        pairs=len(pairs),
        fixed=fixed,
        broken=broken,
        unit=axis.unit,
        is_directed=axis.is_directed,
        signs=None if axis.is_bounded else signs_of(fixed, broken, len(pairs), differences.total),
    )


def _directions(gains: Sequence[float]) -> tuple[int, int]:
    """How many items got better, and how many worse."""
    return sum(gain > DUST for gain in gains), sum(gain < -DUST for gain in gains)


def item_values(name: str, new: Measures, base: Measures, axis: Axis) -> tuple[list[float], list[float]]:
    """What each item counts with in a comparison, by its position on each side."""
    return Numbers.of(new, name).counted(axis), Numbers.of(base, name).counted(axis, as_baseline=True)


def gains(name: str, new: Measures, base: Measures, links: Sequence[tuple[int, int]], axis: Axis) -> list[float]:
    """Each item's gain, from -1 to 1 even where a value lies beyond the axis. NaN leaves an item out."""
    now, before = item_values(name, new, base, axis)
    found = ((now[at] - before[place]) / axis.unit for at, place in links)
    return [max(-1.0, min(1.0, gain)) if gain == gain else nan for gain in found]


def preference_gains(name: str, new: Measures) -> list[float]:
    """By position: 1 for an item that was won, and -1 for one that was lost."""
    return [2 * share - 1 for share in Numbers.of(new, name).counted(Axis(0.0, 1.0))]


def mean_contrast(name: str, new: Measures, base: Measures, links: Sequence[Link]) -> Contrast:
    axis = axis_of(name, new, base)
    return _contrast(*item_values(name, new, base, axis), links, axis)


def preference_contrast(name: str, new: Measures) -> Contrast:
    """The value is the share of wins, with a tie as half of one. What this side lacks of 1, the baseline has."""
    axis = Axis(0.0, 1.0)
    now = Numbers.of(new, name).counted(axis)
    return _contrast(now, [1 - share for share in now], [(at, at) for at in range(len(now))], axis)


def usage_contrast(name: str, new: Measures, base: Measures, links: Sequence[Link]) -> Contrast:
    """Of `cost` or `duration`, for one run, on the items that both agents answered."""
    now, before = (Numbers(side, side.usage[name]).counted(Axis(0, 0, is_directed=False)) for side in (new, base))
    low, high = span_of(now, before)
    return _contrast(now, before, links, Axis(high, low))


def mean_outlook(name: str, new: Measures, base: Measures, links: Sequence[Link]) -> Outlook:
    """Like a pass rate's in `scoring.regression`, with grades in place of passes."""
    axis, now, before = axis_of(name, new, base), Numbers.of(new, name), Numbers.of(base, name)
    exact, ranges, lost = list[float](), Counter[Range](), 0
    for at, place in links:
        if at is not None and place is not None and (gain := now.whole[at] - before.whole[place]) == gain:
            exact.append(gain / axis.unit)
        elif now.crashed(at) and before.crashed(place):
            exact.append(0.0)
        else:
            one, other = now.possible(at, axis), before.possible(place, axis)
            if one and other:
                ranges[one[0] - other[1], one[1] - other[0]] += 1
            else:
                lost += bool(other and other[0]) - bool(one and one[0])
    outlook = Outlook.within(ranges + Counter({(-1.0, 0.0): max(lost, 0)}), exact, abs(axis.unit))
    return outlook if axis.is_bounded else replace(outlook, signs=signs_of(*_directions(exact), len(exact), sum(exact)))


def preference_outlook(name: str, new: Measures, base: Measures, links: Sequence[Link]) -> Outlook:
    """An item that was not judged may have been a loss."""
    axis, now, before = Axis(0.0, 1.0), Numbers.of(new, name), Numbers.of(base, name)
    shares = (
        (0.5, 0.5) if now.crashed(at) and before.crashed(place) else now.possible(at, axis) or (0.0, 1.0)
        for at, place in links
    )
    return Outlook.within(Counter((2 * least - 1, 2 * most - 1) for least, most in shares))


def unjudged(measures: Measures, name: str) -> Measures:
    """Without a preference's values, as they stand against any experiment but the one that they were judged against."""
    return replace(measures, values=measures.values | {name: empty_column(len(measures.endings))})
