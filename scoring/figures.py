"""All of an experiment's figures beside its pass rates: means, metrics and preferences, from its measures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from math import inf
from typing import Any

from scoring import means
from scoring.comparison import Contrast, Figure
from scoring.means import Link
from scoring.measures import Ending, Measures
from scoring.metrics import MOST_CLASSES, Classifier, Resampled
from scoring.regression import UNKNOWN, Outlook
from scoring.scores import DISAGREEMENT, OwnMetric
from scoring.statistics import Estimate, Range

MOST_LABELS = 50


def score_figures(measures: Measures) -> dict[str, dict[str, Any]]:
    """For each score that has them: its mean, and how many runs got each label."""
    found = {name: vars(means.mean_totals(measures, name)).copy() for name in measures.values}
    for name, totals in found.items():
        totals |= {"histogram": list(map(asdict, totals["histogram"])), "is_preference": _prefers(name, measures)}
    for name, labels in measures.labels.items():
        counts = Counter([label for label in labels if label is not None])
        found.setdefault(name, {})["labels"] = dict(counts.most_common(MOST_LABELS))
    return found


def metrics_of(measures: Measures) -> dict[str, dict[str, Any]]:
    found = {
        name: {"value": value, "interval": interval, "of_class": of_class}
        for score in measures.classes
        for name, (value, interval, of_class) in Classifier(measures, score).figures().items()
    }
    for name, metric in measures.own_metrics.items():
        found[name] = asdict(metric) | {"interval": Resampled(metric, measures.items).interval()}
    return found


def confusions_of(measures: Measures) -> dict[str, list[dict[str, Any]]]:
    """For each classifier of not too many classes, the cells of its confusion matrix that are not empty."""
    cells = {score: Classifier(measures, score).cells() for score in measures.classes}
    return {
        score: [{"expected": truth, "predicted": got, "runs": runs} for (truth, got), runs in sorted(counts.items())]
        for score, counts in cells.items()
        if 0 < len({truth for truth, _ in counts}) <= MOST_CLASSES
    }


def possible_values(measures: Measures) -> dict[str, Range]:
    """The least and the most that each figure can be, however the missing results had turned out."""
    found = {name: means.possible_mean(measures, name) for name in measures.values}
    for score in measures.classes:
        found |= Classifier(measures, score).possible_values()
    for name, metric in measures.own_metrics.items():
        found[name] = (-inf, inf) if metric.value is None or _has_gaps(measures) else (metric.value, metric.value)
    return found


def _prefers(name: str, *sides: Measures) -> bool:
    return any(name in side.scales and side.scales[name].is_preference for side in sides)


def _has_gaps(measures: Measures) -> bool:
    return not set(measures.endings) <= {Ending.SCORED, Ending.ASKED}


def _mean_names(new: Measures, base: Measures) -> list[str]:
    """Without preferences, and how often their judge wavered: the baseline's are about another pair of experiments."""
    return [name for name in new.values | base.values if not _prefers(name.removesuffix(DISAGREEMENT), new, base)]


def _own_contrasts(new: Measures, base: Measures, links: Sequence[Link]) -> dict[str, Contrast]:
    same_items = new.items == base.items == sum(None not in link for link in links)
    same_items &= Ending.MISSING not in new.endings + base.endings
    return {
        name: Resampled(new.own_metrics.get(name, OwnMetric()), new.items).contrast(
            base.own_metrics.get(name, OwnMetric()), same_items
        )
        for name in new.own_metrics | base.own_metrics
    }


def contrasts(new: Measures, base: Measures, links: Sequence[Link], is_opponent: bool) -> dict[Figure, Contrast]:
    """`is_opponent` says that the preferences were judged against this baseline."""
    found = {Figure("means", name): means.mean_contrast(name, new, base, links) for name in _mean_names(new, base)}
    metrics: dict[str, Contrast] = {}
    for score in new.classes:
        metrics |= Classifier(new, score).contrasts(Classifier(base, score), links)
    found |= {Figure("metrics", name): each for name, each in (metrics | _own_contrasts(new, base, links)).items()}
    preferred = [name for name in new.values if is_opponent and _prefers(name, new)]
    return found | {Figure("preferences", name): means.preference_contrast(name, new) for name in preferred}


def outlooks(new: Measures, base: Measures, links: Sequence[Link], is_opponent: bool) -> dict[Figure, Outlook]:
    """How each figure that can be better or worse may have changed. `links` has the items of both sides."""
    directed = [name for name in _mean_names(new, base) if means.axis_of(name, new, base).is_directed]
    found = {Figure("means", name): means.mean_outlook(name, new, base, links) for name in directed}
    metrics: dict[str, Outlook] = {}
    for score in new.classes:
        metrics |= Classifier(new, score).outlooks(Classifier(base, score), links)
    for name, contrast in _own_contrasts(new, base, links).items():
        metrics[name] = _own_outlook(contrast, _has_gaps(new) or _has_gaps(base))
    found |= {Figure("metrics", name): each for name, each in metrics.items()}
    for name in [name for name in new.values if _prefers(name, new)]:
        judged = new if is_opponent else means.unjudged(new, name)
        outlook = means.preference_outlook(name, judged, base, links)
        # Such a judge's ties say nothing of the answers.
        is_erratic = preference_counts(new, name)["inconsistent"] > len(new.endings) / 2
        found[Figure("preferences", name)] = UNKNOWN if is_erratic else outlook
    return found


def runs_with_values(measures: Measures) -> dict[str, int]:
    return {name: sum(value == value for value in column) for name, column in measures.values.items()}


def _own_outlook(contrast: Contrast, has_gaps: bool) -> Outlook:
    """What a missing run would have done to such a figure cannot be known. One that did not fall needs no test."""
    if has_gaps or not contrast.pairs or contrast.value is None or contrast.baseline_value is None:
        return UNKNOWN
    gain = (contrast.value - contrast.baseline_value) * contrast.unit
    if contrast.estimate is None and gain < 0:
        return UNKNOWN
    estimate = contrast.estimate or Estimate(gain, 0, (-inf, inf))
    return Outlook(estimate, estimate)


def preference_counts(measures: Measures, name: str) -> dict[str, int]:
    """Of runs. One in which the agent gave no answer is a loss."""
    column = measures.values[name]
    errors = sum(
        value != value and ending > Ending.MISSING for value, ending in zip(column, measures.endings, strict=True)
    )
    counts = {"wins": column.count(1), "ties": column.count(0.5), "losses": column.count(0) + errors}
    return counts | {"inconsistent": measures.values.get(name + DISAGREEMENT, ()).count(1)}
