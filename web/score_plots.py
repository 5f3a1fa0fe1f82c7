"""Lays out a monitor's scores for `monitoring.plot`: a line for each version, and for each point the runs behind it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

from models.enums import Grain
from models.schemas.monitors import MonitoredScore, MonitorScores, ScoreFigures, ScoreSeries
from services.experiments.reports import counted
from services.production.metrics import STEPS
from web.formats import at, percent

# The share of an hour's or a day's width over which the points of several versions are spread.
SPREAD = 0.6
Url = Callable[..., str]


class Reading(NamedTuple):
    """A pass rate or a mean, with its interval."""

    value: float
    low: float
    high: float
    text: str


class Mark(NamedTuple):
    x: str
    y: str
    top: str
    bottom: str
    text: str
    href: str


class Line(NamedTuple):
    name: str
    # Of the whole period.
    text: str
    href: str
    marks: list[Mark]


class Plot(NamedTuple):
    title: str
    labels: list[str]
    # From the bottom up.
    ticks: list[str]
    lines: list[Line]


def label_of(start: datetime, grain: Grain) -> str:
    return f"{start:%H:%M}" if grain == "hour" else f"{start.day} {start:%b}"


def _rate(figures: ScoreFigures, _: str) -> Reading | None:
    if figures.rate is None or figures.interval is None:
        return None
    low, high = figures.interval
    tally = f"{figures.passed:,}/{figures.passed + figures.failed:,}"
    return Reading(figures.rate, low, high, f"{percent(figures.rate)} ({percent(low)} to {percent(high)}), {tally}")


def _mean(figures: ScoreFigures, unit: str) -> Reading | None:
    if figures.mean is None or figures.mean_interval is None:
        return None
    low, high = figures.mean_interval
    return Reading(
        figures.mean, low, high, f"{figures.mean:.3g} ({low:.3g} to {high:.3g}), {counted(figures.values, unit)}"
    )


def plots_of(url: Url, scored: MonitorScores) -> Iterator[Plot]:
    """A score that both passes and has values gets two."""
    for score in scored.scores:
        if any(each.total.rate is not None for each in score.series):
            yield _Plotter(url, scored, score, is_mean=False).plot()
        if any(each.total.mean is not None for each in score.series):
            yield _Plotter(url, scored, score, is_mean=True).plot()


class _Plotter:
    def __init__(self, url: Url, scored: MonitorScores, score: MonitoredScore, *, is_mean: bool) -> None:
        self._url, self._scored, self._score, self._is_mean = url, scored, score, is_mean
        self._step = STEPS[scored.interval]
        self._starts = [scored.since + self._step * n for n in range((scored.until - scored.since) // self._step)]
        ends: tuple[float, float] = score.range if is_mean else (0, 1)
        self._low, self._high = ends
        self._was_edited = len({each.evaluator_version for each in score.series}) > 1
        self._sharing: dict[datetime, list[int]] = defaultdict(list)
        for index, series in enumerate(score.series):
            for point in series.points:
                self._sharing[point.start].append(index)

    def _read(self, figures: ScoreFigures) -> Reading | None:
        return (_mean if self._is_mean else _rate)(figures, self._scored.unit)

    def plot(self) -> Plot:
        ticks = [self._low, (self._low + self._high) / 2, self._high]
        kind = "mean, lower is better" if self._score.lower_is_better else "mean"
        lines = (self._line(index, series) for index, series in enumerate(self._score.series))
        return Plot(
            f"{self._score.name} ({kind})" if self._is_mean else self._score.name,
            [label_of(start, self._scored.interval) for start in self._starts],
            [f"{tick:.3g}" if self._is_mean else percent(tick) for tick in ticks],
            [line for line in lines if line],
        )

    def _line(self, index: int, series: ScoreSeries) -> Line | None:
        if (total := self._read(series.total)) is None:
            return None
        name = f"v{series.version}" if series.version else "No version"
        name += f" by {self._score.evaluator} v{series.evaluator_version}" if self._was_edited else ""
        marks = [
            self._mark(index, name, point.start, reading) for point in series.points if (reading := self._read(point))
        ]
        href = self._runs(series, self._scored.since, self._scored.until)
        return Line(name, total.text, href, marks)

    def _mark(self, index: int, name: str, start: datetime, reading: Reading) -> Mark:
        sharing = self._sharing[start]
        aside = SPREAD * ((sharing.index(index) + 0.5) / len(sharing) - 0.5)
        x = at((start - self._scored.since) / self._step + 0.5 + aside, 0, len(self._starts))
        ends = (min(max(end, self._low), self._high) for end in (reading.value, reading.low, reading.high))
        y, bottom, top = (at(end, self._high, self._low) for end in ends)
        text = f"{label_of(start, self._scored.interval)}, {name}: {reading.text}"
        return Mark(x, y, top, bottom, text, self._runs(self._score.series[index], start, start + self._step))

    def _runs(self, series: ScoreSeries, since: datetime, until: datetime) -> str:
        return self._url(
            "runs",
            agent=self._scored.agent,
            monitor=self._scored.monitor,
            monitor_score=self._score.name,
            version=series.version or 0,
            evaluator_version=series.evaluator_version if self._was_edited else None,
            since=f"{since:%Y-%m-%dT%H:%M}",
            until=f"{until:%Y-%m-%dT%H:%M}",
        )
