"""Figures of a whole dataset: a classifier's, and those that a user's own function works out.

A classifier's figures are smooth functions of its confusion matrix. So each item has an influence on each figure, and
the sum of their squares is the variance that a bootstrap over items would find, without its draws: the infinitesimal
jackknife (Efron 1982, "The Jackknife, the Bootstrap and Other Resampling Plans", chapter 6). As for pass rates, a few
imagined items keep a rare class from looking certain.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from statistics import stdev

from scoring.comparison import Contrast
from scoring.means import Link
from scoring.measures import Ending, Measures
from scoring.regression import Outlook
from scoring.scores import OwnMetric
from scoring.statistics import Differences, Estimate, Interval, Range, Z, paired_estimate, share_interval

ERROR, NO_CLASS = "(error)", "(no class)"
OF_EACH_CLASS = ("precision", "recall", "f1")
# With more, there is only accuracy and macro F1.
MOST_CLASSES = 200
FEWEST_DRAWS, FEWEST_ITEMS = 50, 10
Predictions = tuple[str, ...]
"""One for each of an item's runs."""
Fill = Callable[[str, int], str | None]
"""What a run without a prediction counts as, given its true class and its ending. None leaves it out."""


class Confusion:
    """Counts of items by true and predicted class. An item's repeats share its weight."""

    def __init__(self, items: Mapping[tuple[str, Predictions], int]) -> None:
        self.actual, self.predicted, self.right = (defaultdict[str, float](float) for _ in range(3))
        for (truth, predictions), count in items.items():
            self.actual[truth] += count
            for each in predictions:
                self.predicted[each] += count / len(predictions)
                self.right[truth] += (each == truth) * count / len(predictions)
        self.classes, self.items = sorted(self.actual), sum(self.actual.values())
        self.values = self._values() if self.items else {}

    def _values(self) -> dict[str, float]:
        by_class: dict[str, float] = {}
        for name in self.classes:
            right, actual, predicted = self.right[name], self.actual[name], self.predicted[name]
            shares = right / predicted if predicted else 0.0, right / actual, 2 * right / (actual + predicted)
            by_class |= {f"{figure}.{name}": share for figure, share in zip(OF_EACH_CLASS, shares, strict=True)}
        macro = sum(by_class[f"f1.{name}"] for name in self.classes) / len(self.classes)
        return {"accuracy": sum(self.right.values()) / self.items, "macro_f1": macro, **by_class}

    def influence(self, truth: str, predictions: Predictions) -> dict[str, float]:
        """How fast each figure moves with the weight of such an item."""
        moves: dict[str, float] = defaultdict(float)
        for predicted in predictions:
            for name, move in self._influence_of_run(truth, predicted):
                moves[name] += move / len(predictions)
        return moves

    def _influence_of_run(self, truth: str, predicted: str) -> Iterator[tuple[str, float]]:
        hit, values = predicted == truth, self.values
        yield "accuracy", (hit - values["accuracy"]) / self.items
        yield f"recall.{truth}", (hit - values[f"recall.{truth}"]) / self.actual[truth]
        is_class = f"f1.{predicted}" in values
        if is_class:
            yield f"precision.{predicted}", (hit - values[f"precision.{predicted}"]) / self.predicted[predicted]
        for name in (truth, predicted) if is_class else (truth,):
            # As if the item were left out, which matters in a class of few.
            move = (hit - values[f"f1.{name}"]) / max(self.actual[name] + self.predicted[name] - 2, 1)
            yield from ((f"f1.{name}", move), ("macro_f1", move / len(self.classes)))

    def macro_bias(self) -> float:
        """About how far macro F1 runs low. Each class adds its own bit, which more classes do not average away."""
        scores = ((self.values[f"f1.{name}"], self.actual[name] + self.predicted[name]) for name in self.classes)
        return sum(2 * (1 - f1) * f1 / count for f1, count in scores) / max(len(self.classes), 1)

    def sizes(self) -> dict[str, float]:
        """For each figure shown, the number of items that a rate would have if one item could move it as far."""
        by_class: dict[str, float] = {}
        for name in self.classes:
            sizes = max(self.predicted[name], 1), self.actual[name], (self.actual[name] + self.predicted[name]) / 2
            by_class |= {f"{figure}.{name}": size for figure, size in zip(OF_EACH_CLASS, sizes, strict=True)}
        rarest = min((max(by_class[f"f1.{name}"], 1) for name in self.classes), default=0)
        headline = {"accuracy": self.items, "macro_f1": rarest * len(self.classes)} if self.classes else {}
        return headline | (by_class if len(self.classes) <= MOST_CLASSES else {})


def _as_sums(value: float, variance: float, size: float) -> Differences:
    """The sums that `size` items would have, if their mean were `value` and had this variance."""
    return Differences(size, value * size, size * size * variance + size * value * value)


def _errors_wrong(truth: str, ending: int) -> str | None:
    return None if ending <= Ending.MISSING else ERROR


class Classifier:
    """One classification score of one experiment."""

    def __init__(self, measures: Measures, score: str) -> None:
        self._measures = measures
        self._truths = measures.classes.get(score) or [None] * len(measures.endings)
        self._labels = measures.labels.get(score) or [None] * len(measures.endings)
        self._known = {truth for truth in self._truths if truth is not None}
        # Two classifiers of one experiment tell their figures apart by their names.
        self._prefix = f"{score}." if len(measures.classes) > 1 else ""

    def truth(self, position: int) -> str | None:
        return self._truths[position * self._measures.repeats]

    def predicted(self, run: int, fill: Fill = _errors_wrong) -> str | None:
        truth, label = self._truths[run], self._labels[run]
        if truth is None or label is None:
            return truth and fill(truth, self._measures.endings[run])
        return label if label in self._known else NO_CLASS

    def predictions(self, position: int | None, truth: str, fill: Fill) -> Predictions:
        if position is None:
            return tuple(filter(None, [fill(truth, Ending.MISSING)]))
        return tuple(filter(None, [self.predicted(run, fill) for run in self._measures.runs_of(position)]))

    def _items(self, fill: Fill) -> Counter[tuple[str, Predictions]]:
        truths = ((position, self.truth(position)) for position in range(self._measures.items))
        items = Counter((truth, self.predictions(position, truth, fill)) for position, truth in truths if truth)
        return Counter({item: count for item, count in items.items() if item[1]})

    def cells(self) -> Counter[tuple[str, str]]:
        """Runs by true and predicted class."""
        both = ((truth, self.predicted(run)) for run, truth in enumerate(self._truths))
        return Counter((truth, predicted) for truth, predicted in both if truth and predicted)

    def figures(self) -> dict[str, tuple[float, Interval, str | None]]:
        """Each with its interval, and the class that it is of, if it is of one."""
        items = self._items(_errors_wrong)
        table = Confusion(items)
        variances = _variances((table.influence(*item), count) for item, count in items.items())
        variances["macro_f1"] += table.macro_bias() ** 2
        sums = {name: _as_sums(table.values[name], variances[name], size) for name, size in table.sizes().items()}
        return {
            self._prefix + name: (table.values[name], share_interval(each), name.partition(".")[2] or None)
            for name, each in sums.items()
        }

    def _fills(self) -> tuple[Fill, Fill]:
        """Missing predictions at their worst, which is taken to be the rarest other class, and at their best."""
        counts = Counter(truth for truth in self._truths if truth)
        rarest = [*sorted(counts, key=lambda name: (counts[name], name))[:2], ERROR]

        def worst(truth: str, ending: int) -> str:
            return ERROR if ending == Ending.ASKED else next(name for name in rarest if name != truth)

        return worst, lambda truth, ending: ERROR if ending == Ending.ASKED else truth

    def possible_values(self) -> dict[str, Range]:
        """The least and the most that each figure can be, however the missing predictions had turned out."""
        least, most = (Confusion(self._items(fill)) for fill in self._fills())
        known = Confusion(self._items(lambda truth, ending: ERROR))
        values = {name: (least.values[name], most.values[name]) for name in most.sizes()}
        unknown = known.predicted[ERROR] - most.predicted[ERROR]
        for name in known.classes if unknown and len(values) > 2 else ():
            # Any of the other classes' missing predictions could have been this one.
            right = known.right[name]
            predicted = known.predicted[name] + unknown - (most.right[name] - right)
            worst = {"precision": right / max(predicted, 1), "f1": 2 * right / (known.actual[name] + predicted)}
            values |= {f"{figure}.{name}": (each, most.values[f"{figure}.{name}"]) for figure, each in worst.items()}
        return {self._prefix + name: each for name, each in values.items()}

    def _contrasts(self, base: "Classifier", links: Iterable[Link], fills: tuple[Fill, Fill]) -> dict[str, Contrast]:
        items: Counter[tuple[str, Predictions, Predictions]] = Counter()
        for at, place in links:
            if truth := self.truth(at) if at is not None else base.truth(place or 0):
                # An item that the agent crashed on before, too, has not got worse by crashing.
                one, other = (_errors_wrong,) * 2 if self._crashed(at) and base._crashed(place) else fills
                items[truth, self.predictions(at, truth, one), base.predictions(place, truth, other)] += 1
        paired = {item: count for item, count in items.items() if item[1] and item[2]}
        return {self._prefix + name: each for name, each in _contrasts(paired).items()}

    def _crashed(self, position: int | None) -> bool:
        return position is not None and self._measures.endings[position * self._measures.repeats] == Ending.CRASHED

    def contrasts(self, base: "Classifier", links: Sequence[Link]) -> dict[str, Contrast]:
        def in_baseline(truth: str, ending: int) -> str | None:
            return None if ending == Ending.UNREACHED else _errors_wrong(truth, ending)

        found = self._contrasts(base, links, (_errors_wrong, in_baseline))
        if set(self._measures.endings) == {Ending.SCORED}:
            return found
        # An error is no class's false positive, so crashing in place of a wrong answer raises precision.
        lowest = self._contrasts(base, links, (self._fills()[0], in_baseline))
        return {name: replace(each, at_worst=lowest.get(name, each).estimate) for name, each in found.items()}

    def outlooks(self, base: "Classifier", links: Sequence[Link]) -> dict[str, Outlook]:
        worst, best = self._fills()
        lowest, highest = self._contrasts(base, links, (worst, best)), self._contrasts(base, links, (best, worst))
        return {name: Outlook(highest[name].estimate, low.estimate, shares=low.shares) for name, low in lowest.items()}


def _variances(influences: Iterable[tuple[Mapping[str, float], int]]) -> dict[str, float]:
    variances: dict[str, float] = defaultdict(float)
    for moves, count in influences:
        for name, move in moves.items():
            variances[name] += count * move * move
    return variances


def _contrasts(items: Mapping[tuple[str, Predictions, Predictions], int]) -> dict[str, Contrast]:
    """From counts of items by their true class, their predictions now, and those in the baseline."""
    sides = Counter[tuple[str, Predictions]](), Counter[tuple[str, Predictions]]()
    changes = Counter[bool]()
    for (truth, now, before), count in items.items():
        sides[0][truth, now] += count
        sides[1][truth, before] += count
        if (is_right := set(now) == {truth}) != (set(before) == {truth}):
            changes[is_right] += count
    new, base = map(Confusion, sides)

    def influence(truth: str, now: Predictions, before: Predictions) -> dict[str, float]:
        one, other = new.influence(truth, now), base.influence(truth, before)
        return {name: one[name] - other[name] for name in [*one, *other]}

    variances, base_sizes = _variances((influence(*item), count) for item, count in items.items()), base.sizes()
    found = {}
    for name, size in new.sizes().items():
        # A class that is no longer predicted at all has lost its precision on as many items as the baseline had.
        sums = _as_sums(new.values[name] - base.values[name], variances[name], max(size, base_sizes[name]))
        is_headline = name in ("accuracy", "macro_f1")
        found[name] = Contrast(
            *(paired_estimate(sums), sums if name == "accuracy" else None, new.values[name], base.values[name]),
            *(round(new.items), changes[True] * is_headline, changes[False] * is_headline),
            shares=1 if is_headline else len(OF_EACH_CLASS) * len(new.classes),
        )
    return found


@dataclass(frozen=True)
class Resampled:
    """A figure of the user's own, in an experiment of this many items."""

    metric: OwnMetric
    items: int

    def _error(self, draws: Iterable[float | None]) -> float | None:
        """The bootstrap's standard error, widened since it runs low on few items."""
        given = [each for each in draws if each is not None]
        if len(given) < FEWEST_DRAWS or self.items < FEWEST_ITEMS:
            return None
        return stdev(given) * (1 + 4 / self.items)

    def interval(self) -> Interval | None:
        value, error = self.metric.value, self._error(self.metric.draws)
        return None if value is None or error is None else (value - Z * error, value + Z * error)

    def contrast(self, base: OwnMetric, same_items: bool) -> Contrast:
        """Figures of different items have no difference that could be tested."""
        now, before, sign = self.metric.value, base.value, -1 if self.metric.lower_is_better else 1
        draws = zip(self.metric.draws, base.draws, strict=False)
        error = self._error(one - other for one, other in draws if one is not None and other is not None)
        estimate = None
        if now is not None and before is not None and error is not None and same_items:
            estimate = Estimate(sign * (now - before), error, (-inf, inf))
        return Contrast(estimate, None, now, before, self.items if same_items else 0, 0, 0, unit=sign)
