"""A canary against the live version: is it worse, or within `max_drop`?

Each user, session or lone run of the canary is paired with one of the live version from about the same time. The
differences go into the betting test of `scoring.statistics`, which holds however often it is looked at.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import log
from statistics import fmean
from typing import Literal, NamedTuple

from scoring.scores import Scale
from scoring.statistics import STAKES, WEALTH_TO_STOP, Interval, log_wealth_of, mixed

Finding = Literal["worse", "within", "undecided"]
# Production has the traffic to show a difference of a point or two, which takes a small stake.
_STAKES = (0.03, *STAKES)
# Grades are rounded, so that any number of pairs has few distinct differences.
_STEPS = 1000
# The 5% of equal canaries that may be found worse are shared out: this much to the error rate, the rest to the scores.
RISK_OF_ERRORS, RISK_OF_SCORES = 0.01, 0.04
ERROR_RATE = Scale(lower_is_better=True)
# The parts of its traffic that a canary might be left with, if the rest were lost without a trace.
_PARTS_LEFT = (0.85, 0.7, 0.5, 0.2)


class Unit(NamedTuple):
    """What one user, session or lone run came to on one figure."""

    on_canary: bool
    # The mean of the results that are known, if any is.
    mean: float | None
    # The share of its runs whose result is missing.
    missing: float = 0
    runs: int = 1


@dataclass(frozen=True)
class Evidence:
    """On one figure. Means are in the figure's own terms; the others are gains, as shares of its range."""

    finding: Finding
    pairs: int
    canary: float | None
    live: float | None
    difference: float | None
    interval: Interval | None
    # The lower end of the interval, had every missing result gone against the canary.
    at_worst: float | None
    # The difference in that case, if each run counts and not each user.
    by_run: float | None
    # Its values have no known range, so gains are in rank: 1 is from the lowest value to the highest.
    by_rank: bool


class Pairs:
    """Pairs each grade with the latest one of the other version that has no partner yet."""

    def __init__(self, grades: Iterable[tuple[bool, float]] = ()) -> None:
        # How often the canary gained each amount.
        self.gains: Counter[float] = Counter()
        self._waiting: dict[bool, list[float]] = {True: [], False: []}
        for on_canary, grade in grades:
            self.add(on_canary, grade)

    def add(self, on_canary: bool, grade: float) -> None:
        if partners := self._waiting[not on_canary]:
            gain = (grade - partners.pop()) * (1 if on_canary else -1)
            self.gains[round(gain * _STEPS) / _STEPS] += 1
        else:
            self._waiting[on_canary].append(grade)

    @property
    def losses(self) -> dict[float, int]:
        return {-gain: count for gain, count in self.gains.items()}

    def show_loss(self, risk: float) -> bool:
        return _shows_above(self.losses, 0, 1 / risk)


def weigh(units: Sequence[Unit], scale: Scale, max_drop: float, risk: float, unseen: float = 0) -> Evidence:
    """`units` are in the order of their start. `risk` is how often an equal canary may be found worse.

    Missing results count against a canary that is to pass. They do not shelter one that is worse on the known ones.
    `unseen` is the share of the canary's runs that may not be among the units at all. It counts as lost.
    """
    means = [unit.mean for unit in units if unit.mean is not None]
    bounds = scale.bounds or ((0, 1) if all(0 <= mean <= 1 for mean in means) else None)
    graded = list(_graded(units, bounds, bool(scale.lower_is_better)))
    known = Pairs((unit.on_canary, unit.mean) for unit in graded if unit.mean is not None)
    at_worst = Pairs((unit.on_canary, _against_canary(unit)) for unit in graded).gains
    by_run = _gain_by_run(graded)
    # A few users may make most of the runs, and would not move a test in which each counts once.
    is_within = by_run is not None and by_run > unseen - max_drop and _shows_above(at_worst, unseen - max_drop)
    canary, live = (
        [unit.mean for unit in units if unit.on_canary == side and unit.mean is not None] for side in (True, False)
    )
    return Evidence(
        finding="worse" if known.show_loss(risk) else "within" if is_within else "undecided",
        pairs=known.gains.total(),
        canary=fmean(canary) if canary else None,
        live=fmean(live) if live else None,
        difference=fmean(known.gains.keys(), known.gains.values()) if known.gains else None,
        interval=(_lower_end(known.gains), -_lower_end(known.losses, 1 / risk)) if known.gains else None,
        at_worst=max(-1, _lower_end(at_worst) - unseen) if at_worst else None,
        by_run=by_run,
        by_rank=bounds is None,
    )


def falls_short(arrivals: Mapping[tuple[bool, float], float], max_drop: float) -> bool:
    """Whether so few came on the canary that more than `max_drop` of them were likelier lost than not.

    `arrivals` counts users, sessions or runs by whether they had the canary, and by its share at the time.
    """

    def log_likelihood(left: float) -> float:
        return sum(
            count * log((share * left if on_canary else 1 - share) / (share * left + 1 - share))
            for (on_canary, share), count in arrivals.items()
        )

    return mixed([log_likelihood((1 - max_drop) * part) for part in _PARTS_LEFT]) > log_likelihood(1)


def verdict(findings: Iterable[Finding], *, lacks_evidence: bool) -> Finding:
    """One figure that is worse is enough. To pass, there must be figures, and every one must be within."""
    found = set(findings)
    return "worse" if "worse" in found else "within" if found == {"within"} and not lacks_evidence else "undecided"


def _graded(units: Sequence[Unit], bounds: tuple[float, float] | None, lower_is_better: bool) -> Iterator[Unit]:
    """With each mean as a grade, from 0 for the worst to 1 for the best. Ranks keep a wild value from hiding a loss."""
    ranked = [] if bounds else sorted(unit.mean for unit in units if unit.mean is not None)
    for unit in units:
        if (mean := unit.mean) is None:
            yield unit
            continue
        if bounds:
            grade = (mean - bounds[0]) / (bounds[1] - bounds[0])
        else:
            grade = (bisect_left(ranked, mean) + bisect_right(ranked, mean)) / (2 * len(ranked))
        yield unit._replace(mean=1 - grade if lower_is_better else grade)


def _against_canary(unit: Unit) -> float:
    """Its grade if the missing results were the worst on the canary, and the best on the live version."""
    return (unit.mean or 0) * (1 - unit.missing) + (0 if unit.on_canary else unit.missing)


def _gain_by_run(graded: Sequence[Unit]) -> float | None:
    sides = [[unit for unit in graded if unit.on_canary == side] for side in (True, False)]
    if not all(sides):
        return None
    canary, live = (fmean(map(_against_canary, side), [unit.runs for unit in side]) for side in sides)
    return canary - live


def _shows_above(differences: Mapping[float, int], level: float, wealth: float = WEALTH_TO_STOP) -> bool:
    """Whether the bets on a mean above `level` have won. Its scaling keeps every loss within the stake."""
    gains = {(difference - level) / max(1, 1 + level): count for difference, count in differences.items()}
    return log_wealth_of(gains, _STAKES) >= log(wealth)


def _lower_end(differences: Mapping[float, int], wealth: float = WEALTH_TO_STOP) -> float:
    """The highest level that the mean is shown to be above, to a thousandth; or -1."""
    steps = range(-_STEPS, _STEPS + 1)
    shown = bisect_left(steps, True, key=lambda step: not _shows_above(differences, step / _STEPS, wealth))
    return steps[max(0, shown - 1)] / _STEPS
