"""The tables of an experiment's report: one for each kind of figure, with its changes since the baseline."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from models.schemas.comparisons import Comparison, Difference, Preference
from models.schemas.experiments import ConfusionCell, Summary
from models.schemas.reports import ConfusionTable, FigureChange, FigureRow, FigureTable
from scoring.statistics import Interval, figure, interval_text, percent, points, tally

LABELS_SHOWN = 6
JITTER_SECONDS = 0.05


@dataclass(frozen=True)
class Style:
    """How one kind of figure is worded."""

    subject: str
    measure: str
    value: Callable[[float], str] = figure
    gain: Callable[[float], str] = lambda difference: figure(difference, "+")
    unit: str = ""
    changes: tuple[str, str] = ("better", "worse")

    def change(self, found: Difference) -> FigureChange:
        return FigureChange(
            verdict=found.verdict,
            before="" if found.baseline_rate is None else self.value(found.baseline_rate),
            after="" if found.rate is None else self.value(found.rate),
            difference="" if found.difference is None else f"{self.gain(found.difference)} {self.unit}".strip(),
            interval=interval_text(found.interval, self.gain),
            fixed=found.fixed,
            broken=found.broken,
        )

    def row(self, name: str, value: float | None, interval: Interval | None, **more: Any) -> FigureRow:
        texts = {
            "text": "unknown" if value is None else self.value(value),
            "interval": interval_text(interval, self.value),
        }
        return FigureRow(**{"name": name, "no_score": 0, "change": None, **texts, **more})


_STYLES = {
    "scores": Style("score", "runs passed", percent, points, "points", ("fixed", "broken")),
    "means": Style("score", "mean"),
    "preferences": Style("preference", "win rate", percent, points, "points", ("won", "lost")),
    "metrics": Style("metric", "value", changes=("fixed", "broken")),
    "classes": Style("class", "value", changes=("fixed", "broken")),
    "labels": Style("score", "labels"),
    "usage": Style("one run", "mean"),
}
_USAGE = {"cost": "cost, in USD", "duration": "duration, in seconds"}


def style_of(kind: str) -> Style:
    return _STYLES[kind]


def record(found: Preference) -> str:
    inconsistent = f"; in {found.inconsistent:,} of the ties the two orders disagreed" if found.inconsistent else ""
    share = (
        f" ({percent(found.inconsistent / (found.wins + found.ties + found.losses))} of runs)" if inconsistent else ""
    )
    return f"{found.wins:,} won, {found.ties:,} tied and {found.losses:,} lost{inconsistent}{share}"


def tables_of(summary: Summary, comparison: Comparison | None) -> list[FigureTable]:
    rows: dict[Any, list[FigureRow]] = {kind: [] for kind in _STYLES}
    for kind, row in (*_score_rows(summary), *_metric_rows(summary)):
        compared: Mapping[str, Difference] = getattr(comparison, "metrics" if kind == "classes" else kind, {})
        row.change = _STYLES[kind].change(compared[row.name]) if row.name in compared else None
        rows[kind].append(row)
    for name, found in comparison.usage.items() if comparison else ():
        # A machine's own jitter makes one experiment a few milliseconds quicker than the next.
        if found.verdict != "undecided" and (name != "duration" or abs(found.difference or 0) >= JITTER_SECONDS):
            rows["usage"].append(
                _STYLES["usage"].row(_USAGE[name], found.rate, None, change=_STYLES["usage"].change(found))
            )
    return [FigureTable(kind=kind, rows=each, **vars(_STYLES[kind])) for kind, each in rows.items() if each]


def _score_rows(summary: Summary) -> Iterator[tuple[str, FigureRow]]:
    for name, score in summary.scores.items():
        out_of, missing = score.passed + score.failed, {"no_score": score.no_score}
        if out_of or not (score.scored or score.range):
            counts = {"text": tally(score.passed, out_of), "passed": score.passed, "out_of": out_of}
            yield "scores", _STYLES["scores"].row(name, score.rate, score.interval, **counts, **missing)
        if score.range is not None:
            kind = "preferences" if score.is_preference else "means"
            yield kind, _STYLES[kind].row(name, score.mean, score.mean_interval, histogram=score.histogram, **missing)
        if score.labels and name not in summary.confusion:
            common = [f"{label} {runs:,}" for label, runs in score.labels.items()]
            text = ", ".join(common[:LABELS_SHOWN]) + ", …" * (len(common) > LABELS_SHOWN)
            yield "labels", _STYLES["labels"].row(name, None, None, text="", note=text, **missing)


def _metric_rows(summary: Summary) -> Iterator[tuple[str, FigureRow]]:
    for name, metric in summary.metrics.items():
        kind = "metrics" if metric.of_class is None else "classes"
        yield kind, _STYLES[kind].row(name, metric.value, metric.interval, note=metric.problem or "")


def confusion_tables(summary: Summary) -> list[ConfusionTable]:
    return [_confusion(score, cells) for score, cells in summary.confusion.items()]


def _confusion(score: str, cells: list[ConfusionCell]) -> ConfusionTable:
    runs, expected = {(cell.expected, cell.predicted): cell.runs for cell in cells}, sorted({c.expected for c in cells})
    predicted = [*expected, *sorted({cell.predicted for cell in cells} - set(expected))]
    grid = [[runs.get((truth, label), 0) for label in predicted] for truth in expected]
    return ConfusionTable(score=score, expected=expected, predicted=predicted, runs=grid)
