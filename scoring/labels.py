"""What people's labels say: how far the people agree, and what a judge's rate would have been had they given it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations
from math import ceil, fsum, sqrt
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from scoring.statistics import Estimate, Interval

Answer = TypeVar("Answer", bound=Hashable)
Labelled = tuple[bool, float]
"""Whether the judge passed a run, and the share of the people who did."""
IMAGINED = 1
"""Labels added to each of the four ways in which a judge and a person can pass or fail a run."""


def majority(answers: Sequence[Answer]) -> Answer | None:
    """The answer that more than half gave, if there is one."""
    return next((answer for answer, count in Counter(answers).items() if 2 * count > len(answers)), None)


def pairs_agreeing(answers_by_run: Iterable[Sequence[Hashable]]) -> tuple[int, int]:
    """Of all pairs of answers on one run, how many are the same, and how many there are."""
    same = [one == other for answers in answers_by_run for one, other in combinations(answers, 2)]
    return sum(same), len(same)


def krippendorffs_alpha(answers_by_run: Iterable[Sequence[Any]], *, numeric: bool = False) -> float | None:
    """Agreement beyond chance among any number of people, not all of whom saw every run (Krippendorff 1970).

    Numbers differ by their squared distance, and other answers by being unequal. None if all answers are the same.
    """

    def distances(answers: Sequence[Any]) -> float:
        if numeric:
            mean = fmean(answers)
            return 2 * len(answers) * fsum((each - mean) ** 2 for each in answers)
        return len(answers) ** 2 - sum(count**2 for count in Counter(answers).values())

    runs = [answers for answers in answers_by_run if len(answers) > 1]
    everything = [each for answers in runs for each in answers]
    if len(set(everything)) < 2:
        return None
    seen = fsum(distances(answers) / (len(answers) - 1) for answers in runs)
    return 1 - seen * (len(everything) - 1) / distances(everything)


class Judged(NamedTuple):
    """All the runs that a judge gave a verdict on."""

    passed: int
    runs: int
    # Repeats of one item are not independent, so the items count where there are fewer of them.
    items: int


class Correction(NamedTuple):
    rate: float
    interval: Interval
    labels_to_halve: int
    # Labelling all the other runs would not do it. The count is then for four times as many runs.
    needs_more_runs: bool


class _Fit(NamedTuple):
    rate: float
    weight: float
    # Of a person's label, and of what is left of it once the judge's verdict is known.
    variance: float
    residual: float


def _fit(labelled: Sequence[Labelled], judges_rate: float) -> _Fit:
    """Regress the labels on the verdicts, and move their mean by how far the sample's verdicts are from all."""
    made_up = {(verdict, label): IMAGINED for verdict in (False, True) for label in (0.0, 1.0)}
    cells = [*Counter(labelled).items(), *made_up.items()]
    total = fsum(count for _, count in cells)
    verdicts = fsum(count * verdict for (verdict, _), count in cells) / total
    labels = fsum(count * label for (_, label), count in cells) / total
    variance = fsum(count * (label - labels) ** 2 for (_, label), count in cells) / total
    together = fsum(count * (verdict - verdicts) * (label - labels) for (verdict, label), count in cells) / total
    # A judge that is no better than chance gets no weight, which leaves the labels' own mean.
    weight = min(max(together / (verdicts * (1 - verdicts)), 0), 1)
    return _Fit(labels + weight * (judges_rate - verdicts), weight, variance, variance - weight * together)


def _variance(fit: _Fit, labels: int, judged: Judged) -> float:
    """What would remain if people labelled every run, and what comes of their having labelled only some."""
    return fit.variance / (judged.items + 4 * IMAGINED) + fit.residual * max(0, 1 / labels - 1 / judged.runs)


def _interval(labelled: Sequence[Labelled], judged: Judged) -> Interval:
    fit = _fit(labelled, judged.passed / judged.runs)
    return Estimate(fit.rate, sqrt(_variance(fit, len(labelled), judged)), (0.0, 1.0)).interval()


def corrected_rate(labelled: Sequence[Labelled], judged: Judged, skipped: Sequence[bool] = ()) -> Correction:
    """The rate that people would have given all the judged runs, from their labels on a random sample of them.

    It is prediction-powered inference with a tuned weight (Angelopoulos, Duchi and Zrnic 2023, arXiv:2311.01453).
    The imagined labels that widen its interval are ours. `skipped` has the verdicts on runs that were drawn and got no
    label. People skip the hard ones, so the interval allows for all of these having passed, and all having failed.
    """
    judges_rate = judged.passed / judged.runs
    weight = _fit(labelled, judges_rate).weight
    rate = min(max(weight * judges_rate + fmean(label - weight * verdict for verdict, label in labelled), 0.0), 1.0)
    low, high = (
        _interval([*labelled, *((verdict, label) for verdict in skipped)], judged)[end]
        for end, label in enumerate((0.0, 1.0))
    )
    return Correction(rate, (min(low, rate), max(high, rate)), *_labels_to_halve(labelled, judged))


def _labels_to_halve(labelled: Sequence[Labelled], judged: Judged) -> tuple[int, bool]:
    fit, labels = _fit(labelled, judged.passed / judged.runs), len(labelled)
    room = _variance(fit, labels, judged) / 4 - _variance(fit, judged.runs, judged)
    if room < 0:
        return 3 * labels, True
    return ceil(1 / (room / fit.residual + 1 / judged.runs)) - labels, False
