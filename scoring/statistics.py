"""Intervals, sample sizes, agreement and early stopping. Wherever there is an n, it counts items and never runs."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from math import ceil, comb, exp, fsum, isnan, log, log1p, sqrt
from operator import mul
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

Z = 1.96
"""The normal quantile for 95% confidence, two-sided."""
Z_POWER = 0.8416
"""The normal quantile for 80% power."""
Interval = tuple[float, float]
Range = tuple[float, float]
"""The least and the most that something unknown can be."""
STAKES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
WEALTH_TO_STOP = 40
"""Between equal agents each direction gets there at most once in 40 times: 5% for the two together."""


def percent(share: float) -> str:
    """To one decimal, but never 0.0% or 100.0% for a share that is not."""
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def tally(count: int, total: int) -> str:
    return f"{count}/{total} ({percent(count / total)})" if total else "0/0"


def points(difference: float) -> str:
    """A difference between two rates, in percentage points."""
    return f"{100 * difference:+.1f}"


def figure(value: float, sign: str = "") -> str:
    """A mean or a metric, to four decimals or four digits. The `sign` "+" marks a gain."""
    size = abs(value)
    style = ".4f" if 0.001 <= size < 1 or not size else "#.4g" if size < 1000 else ",.0f" if size < 1e12 else ".4g"
    return format(value + 0.0, sign + style)


def interval_text(interval: Interval | None, word: Callable[[float], str] = percent) -> str:
    return " to ".join(map(word, interval or ()))


def corrected_z(tests: float) -> float:
    """The quantile at which any of this many tests errs as seldom as one does at Z: Bonferroni's correction."""
    return Z if tests <= 1 else NormalDist().inv_cdf(1 - 0.025 / tests)


def wilson(rate: float, items: int) -> Interval | None:
    """The score interval of Wilson (1927, JASA 22:209).

    With repeats an item's result is a fraction, which varies no more than a pass or fail does: the interval errs wide.
    """
    if not items:
        return None
    pull = Z * Z / items
    centre = (rate + pull / 2) / (1 + pull)
    half = Z * sqrt((rate * (1 - rate) + pull / 4) / items) / (1 + pull)
    return (0.0 if rate == 0 else max(0.0, centre - half), 1.0 if rate == 1 else min(1.0, centre + half))


@dataclass(slots=True)
class Differences:
    """Running sums of per-item differences, each from -1 to 1: of pass rates, or as shares of a score's range."""

    items: float = 0
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, each: Sequence[float]) -> "Differences":
        return cls(len(each), fsum(each), sum(map(mul, each, each)))

    def add(self, difference: float, items: int = 1) -> None:
        self.items += items
        self.total += difference * items
        self.squares += difference * difference * items

    @property
    def mean(self) -> float | None:
        # Thirds that cancel leave rounding dust, which must not read as a difference.
        return round(self.total / self.items, 12) + 0.0 if self.items else None


def _adjusted(differences: Differences) -> tuple[float, float]:
    """Mean and variance with two made-up items, one fixed and one broken, so that few items never look certain."""
    mean = differences.total / (differences.items + 2)
    return mean, (differences.squares + 2) / (differences.items + 2) - mean * mean


class Estimate(NamedTuple):
    """A figure with a normal error, and the limits that it cannot pass."""

    centre: float
    error: float
    limits: Range = (-1.0, 1.0)

    def interval(self, z: float = Z) -> Interval:
        return max(self.limits[0], self.centre - z * self.error), min(self.limits[1], self.centre + z * self.error)


def paired_estimate(differences: Differences) -> Estimate | None:
    """For the adjusted Wald interval of Bonett and Price (2012, J. Educ. Behav. Stat. 37:479).

    The paper treats one run an item, passed or failed. Its use on fractions is ours, tested by simulation.
    """
    if not differences.items:
        return None
    mean, variance = _adjusted(differences)
    return Estimate(mean, sqrt(variance / (differences.items + 2)))


def share_interval(grades: Differences) -> Interval:
    """For the mean of grades from 0 to 1, with two made-up items at each end, as Agresti and Coull (1998) have it."""
    items, seen = grades.items + 4, grades.total / grades.items
    centre = (grades.total + 2) / items
    low, high = Estimate(centre, sqrt(max(0, (grades.squares + 2) / items - centre**2) / items), (0.0, 1.0)).interval()
    return min(low, seen), max(high, seen)


def nearest_to(difference: float, ranges: Mapping[Range, int], known: Differences) -> Differences:
    """The known differences, and for each of the others the one in its range that is nearest to `difference`."""
    differences = replace(known)
    for (least, most), items in ranges.items():
        differences.add(min(max(difference, least), most), items)
    return differences


def shows_loss(estimate: Estimate | None, z: float) -> bool:
    return estimate is not None and estimate.interval(z)[1] < 0


def signs_of(gained: int, lost: int, items: int, total_gain: float) -> Estimate | None:
    """For a sign test, which one wild value cannot drown. None unless most items went the way that their mean did."""
    differences = Differences(items, gained - lost, gained + lost)
    return paired_estimate(differences) if (gained - lost) * total_gain > 0 else None


def may_be_loss(ranges: Mapping[Range, int], known: Differences, z: float) -> bool:
    """Whether any differences within these ranges, beside the known ones, put the paired interval below zero.

    The lowest ones need not: many small, even losses can be more certain than a few large ones. The interval is below
    zero when -sum * sqrt(1 + z²/(n + 2)) - z * sqrt(squares + 2) is positive. That is concave, and greatest with every
    difference as near as it can be to the one loss that the loop finds.
    """
    loss, stretch = 1.0, sqrt(1 + z * z / (sum(ranges.values()) + known.items + 2))
    for _ in range(50):
        lower = stretch * sqrt(nearest_to(-loss, ranges, known).squares + 2) / z
        if lower >= loss:
            break
        loss = lower
    return shows_loss(paired_estimate(nearest_to(-loss, ranges, known)), z)


def items_needed(differences: Differences) -> int | None:
    """About how many more items would show a difference of the size seen, four times in five. None if none was seen.

    The sample-size formula of Miller (2024, arXiv:2411.00640), with the interval's variance in place of the plain one.
    """
    if not (seen := differences.mean):
        return None
    _, variance = _adjusted(differences)
    return max(1, ceil((Z + Z_POWER) ** 2 * variance / seen**2) - round(differences.items))


def pass_k(items_by_passes: Counter[int], repeats: int, k: int) -> float:
    """The chance that k runs of one item all pass: pass^k of Yao et al. (2024, arXiv:2406.12045)."""
    ways = sum(comb(passes, k) * items for passes, items in items_by_passes.items())
    return ways / (comb(repeats, k) * items_by_passes.total())


def cohens_kappa(labels: Iterable[tuple[Hashable, Hashable]]) -> float | None:
    """Two raters' agreement beyond chance (Cohen 1960, Educ. Psychol. Meas. 20:37). None if chance explains it all."""
    pairs = list(labels)
    first, second = Counter(one for one, _ in pairs), Counter(other for _, other in pairs)
    agreed = len(pairs) * sum(one == other for one, other in pairs)
    by_chance = sum(count * second[label] for label, count in first.items())
    possible = len(pairs) ** 2
    return (agreed - by_chance) / (possible - by_chance) if possible > by_chance else None


def _opening_wealth() -> list[float]:
    return [0.0] * len(STAKES)


@dataclass(slots=True)
class Bets:
    """Testing by betting (Waudby-Smith and Ramdas 2024, JRSS B 86:1), with an even mix of fixed stakes.

    Add items in a random order that was fixed beforehand, never in the order in which they finish.
    Once there is a verdict, nothing changes: `items` is how many it took. Wealth is kept as its logarithm.
    """

    # The kind and the name of the figure that it is about.
    on: Sequence[str] = field(default_factory=lambda: ["items", ""])
    # How many such tests are made side by side. Each then needs that many times the wealth.
    tests: float = 1
    items: int = 0
    verdict: Literal["better", "worse"] | None = None
    on_better: list[float] = field(default_factory=_opening_wealth)
    on_worse: list[float] = field(default_factory=_opening_wealth)

    def add(self, difference: float) -> None:
        """NaN stands for an item that is left out."""
        if abs(difference) > 1:
            raise ValueError(f"A difference lies between -1 and 1, but this is {difference}.")
        if self.verdict or isnan(difference):
            return
        self.items += 1
        if not difference:
            return
        self.on_better = _settle(self.on_better, difference)
        self.on_worse = _settle(self.on_worse, -difference)
        if self._has_won(self.on_better):
            self.verdict = "better"
        elif self._has_won(self.on_worse):
            self.verdict = "worse"

    def _has_won(self, log_wealth: list[float]) -> bool:
        return mixed(log_wealth) >= log(WEALTH_TO_STOP * self.tests)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, state: dict[str, Any] | None) -> "Bets":
        return cls(**(state or {}))


def _settle(log_wealth: list[float], gain: float) -> list[float]:
    return [wealth + log1p(stake * gain) for wealth, stake in zip(log_wealth, STAKES, strict=True)]


def mixed(log_wealth: Sequence[float]) -> float:
    """The logarithm of the mean wealth of several bets."""
    most = max(log_wealth)
    return most + log(sum(exp(wealth - most) for wealth in log_wealth) / len(log_wealth))


def log_wealth_of(gains: Mapping[float, int], stakes: Sequence[float] = STAKES) -> float:
    """What `Bets` makes of these gains, each of which came this often. With fixed stakes, their order is no matter."""
    return mixed([sum(count * log1p(stake * gain) for gain, count in gains.items()) for stake in stakes])
