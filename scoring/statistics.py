"""Intervals, sample sizes and agreement. Wherever there is an n, it counts items and never runs."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from math import ceil, comb, sqrt

Z = 1.96
"""The normal quantile for 95% confidence, two-sided."""
Z_POWER = 0.8416
"""The normal quantile for 80% power."""

Interval = tuple[float, float]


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
    """Running sums of per-item differences in pass rate, each from -1 to 1."""

    items: int = 0
    total: float = 0.0
    squares: float = 0.0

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


def paired_interval(differences: Differences) -> Interval | None:
    """The adjusted Wald interval of Bonett and Price (2012, J. Educ. Behav. Stat. 37:479).

    The paper treats one run an item. Its use on the fractions that repeats give is ours, tested by simulation.
    """
    if not differences.items:
        return None
    mean, variance = _adjusted(differences)
    half = Z * sqrt(variance / (differences.items + 2))
    return max(-1.0, mean - half), min(1.0, mean + half)


def items_needed(differences: Differences) -> int | None:
    """About how many more items would show a difference of the size seen, four times in five. None if none was seen.

    The sample-size formula of Miller (2024, arXiv:2411.00640), with the interval's variance in place of the plain one.
    """
    if not (seen := differences.mean):
        return None
    _, variance = _adjusted(differences)
    return max(1, ceil((Z + Z_POWER) ** 2 * variance / seen**2) - differences.items)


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
