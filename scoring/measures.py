"""An experiment's numbers and labels, as columns.

A column has an entry for each run, in the experiment's seeded order, so an item's repeats lie side by side. Result
codes hold whether scores passed; these hold all else that is counted.
"""

import json
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import IntEnum
from functools import cache
from math import nan
from typing import Any, NamedTuple, TypeVar

from scoring.aggregate import ResultCode
from scoring.scores import OwnMetric, Scale, Score
from scoring.statistics import Range

T = TypeVar("T")
Column = Sequence[float]
"""NaN stands for a run without a value."""
Labels = Sequence[str | None]


class Ending(IntEnum):
    """How a run ended, as far as that explains a value that it lacks."""

    SCORED = 0
    # An evaluator broke, or the run was cut short by us, or has not finished.
    MISSING = 1
    CRASHED = 2
    ASKED = 3
    UNREACHED = 4

    @classmethod
    def of(cls, run: ResultCode) -> "Ending":
        if run.agent_gave_no_answer:
            return cls.ASKED if run.outcome == "asked" else cls.CRASHED if run.crashed else cls.UNREACHED
        return cls.MISSING if run.fault else cls.SCORED


@dataclass
class Measures:
    repeats: int
    endings: bytes
    values: dict[str, Column] = field(default_factory=dict)
    # Of each score in `values`: its scale, and the range that its values are taken to have.
    scales: dict[str, Scale] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)
    labels: dict[str, Labels] = field(default_factory=dict)
    # For a score whose label is a predicted class: the class that each run's item belongs to.
    classes: dict[str, Labels] = field(default_factory=dict)
    # `cost` and `duration`.
    usage: dict[str, Column] = field(default_factory=dict)
    own_metrics: dict[str, OwnMetric] = field(default_factory=dict)

    @property
    def items(self) -> int:
        return len(self.endings) // self.repeats

    @property
    def has_numbers(self) -> bool:
        return bool(self.values or self.labels or self.classes or self.own_metrics)

    def runs_of(self, position: int) -> range:
        return range(position * self.repeats, (position + 1) * self.repeats)

    def take(self, positions: Iterable[int]) -> "Measures":
        """Of these items alone, in this order."""
        runs = [run for position in positions for run in self.runs_of(position)]

        def cut(columns: Mapping[str, Sequence[T]]) -> dict[str, Sequence[T]]:
            return {name: [column[run] for run in runs] for name, column in columns.items()}

        parts = {"values": cut(self.values), "labels": cut(self.labels), "classes": cut(self.classes)}
        return replace(self, endings=bytes(self.endings[run] for run in runs), usage={}, **parts)  # type: ignore[arg-type]

    def to_json(self, write: Callable[[Column], Any]) -> dict[str, Any]:
        """`write` gives what stands for a column of numbers."""
        return vars(self) | {
            "endings": self.endings.hex(),
            **{part: {name: write(each) for name, each in getattr(self, part).items()} for part in ("values", "usage")},
            **{part: {name: asdict(each) for name, each in getattr(self, part).items()} for part in _RECORDS},
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], read: Callable[[Any], Column]) -> "Measures":
        restored: dict[str, Any] = {
            "endings": bytes.fromhex(stored["endings"]),
            **{part: {name: read(each) for name, each in stored[part].items()} for part in ("values", "usage")},
            **{part: {name: kind(**each) for name, each in stored[part].items()} for part, kind in _RECORDS.items()},
        }
        return cls(**{**stored, **restored})


_RECORDS = {"scales": Scale, "own_metrics": OwnMetric}


def run_measures(named: Iterable[tuple[str, str, Score]]) -> dict[str, dict[str, Any]]:
    """What a run stores of its scores: by evaluator and name, a value, or a value and a label."""
    measures: dict[str, dict[str, Any]] = {}
    for name, evaluator, score in named:
        if score.value is not None or score.label is not None:
            measures.setdefault(evaluator, {})[name] = (
                score.value if score.label is None else [score.value, score.label]
            )
    return measures


class RunRow(NamedTuple):
    # Its place in the columns.
    at: int
    result_code: str
    # `run_measures`, as JSON.
    measures: str | None
    cost: float | None
    duration: float | None


def gather(rows: Sequence[RunRow], items: int, repeats: int, scale_of: Callable[[str, str], Scale]) -> Measures:
    """From finished runs. `scale_of` takes an evaluator's name and its score's."""
    size = items * repeats
    code_of = cache(lambda code: ResultCode(*json.loads(code)))
    ending_of = cache(lambda code: Ending.of(code_of(code)))
    endings, cost, duration = bytearray([Ending.MISSING]) * size, empty_column(size), empty_column(size)
    for at, code, _, paid, seconds in rows:
        endings[at] = ending_of(code)
        # A call that failed is quick and cheap, which is no gain. Waiting for a broken world is no loss either.
        if endings[at] <= Ending.MISSING and code_of(code).fault != "platform" and seconds is not None:
            cost[at], duration[at] = nan if paid is None else paid, seconds
    measures = Measures(repeats, bytes(endings), usage={"cost": cost, "duration": duration})
    codes = map(code_of, {row[1] for row in rows})
    with_verdicts = {name for code in codes for name, passed in code.scores.items() if passed is not None}
    for name, evaluator in _read_scores([row for row in rows if row[2]], measures).items():
        _add_scale(measures, name, scale_of(evaluator, name), name in with_verdicts)
    return measures


def empty_column(size: int) -> "array[float]":
    return array("d", [nan]) * size


def _read_scores(rows: Sequence[RunRow], measures: Measures) -> dict[str, str]:
    """Fills in `values` and `labels`, and returns the evaluator of each score."""
    size, evaluators = len(measures.endings), dict[str, str]()
    values: dict[str, array[float]] = {}
    labels: dict[str, list[str | None]] = {}
    for row, stored in zip(rows, json.loads(f"[{','.join(row[2] or '' for row in rows)}]"), strict=True):
        for evaluator, scores in stored.items():
            for name, value in scores.items():
                if name not in values:
                    values[name], evaluators[name] = empty_column(size), evaluator
                if type(value) is not list:
                    values[name][row[0]] = value
                    continue
                if name not in labels:
                    labels[name] = [None] * size
                values[name][row[0]], labels[name][row[0]] = nan if value[0] is None else value[0], value[1]
    measures.values.update(values)
    measures.labels.update(labels)
    return evaluators


def _add_scale(measures: Measures, name: str, scale: Scale, has_verdicts: bool) -> None:
    if not (scale.is_preference or any(value == value for value in measures.values[name])):
        del measures.values[name]
        return
    measures.scales[name] = scale.beside(has_verdicts)
    measures.ranges[name] = scale.bounds or range_of(measures.values[name])


def range_of(*columns: Iterable[float]) -> Range:
    """For values without declared bounds: 0 to 1 if they fit, and otherwise from the least to the most."""
    low, high = span_of(*columns)
    return (0.0, 1.0) if low >= 0 and high <= 1 else (low, high)


def span_of(*columns: Iterable[float]) -> Range:
    given = [value for column in columns for value in column if value == value] or [0.0]
    return min(given), max(given)
