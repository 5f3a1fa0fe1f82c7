"""Lays out a sweep's variants for `chart.scatter`: each one's value against its cost or its duration."""

from collections.abc import Sequence
from typing import NamedTuple

from models.schemas.sweeps import VariantView

# About how much of a plot's width and height a label covers.
LABEL_WIDTH, LABEL_HEIGHT = 0.05, 0.1
MOST_IN_A_LABEL = 3


class Point(NamedTuple):
    """Places are shares of the plot, from its top left corner."""

    # The variant's row in the table.
    number: int
    variant: VariantView
    x: float
    y: float
    interval: list[float]


class Label(NamedTuple):
    text: str
    x: float
    y: float


class Scatter(NamedTuple):
    # The ends of the axes. The one across starts at 0.
    low: float
    high: float
    right: float
    points: list[Point]
    labels: list[Label]


def scatter_of(variants: Sequence[VariantView], across: str) -> Scatter | None:
    """`across` names the attribute that goes along the bottom. None if no variant has both figures."""
    shown = [
        (number, each, getattr(each, across), each.value)
        for number, each in enumerate(variants, 1)
        if each.value is not None and getattr(each, across) is not None
    ]
    if not shown:
        return None
    ends = [end for _, each, _, value in shown for end in (value, *(each.interval or ()))]
    low, high, right = min(ends), max(ends), max(x for _, _, x, _ in shown) * 1.1 or 1

    def down(value: float) -> float:
        return (high - value) / (high - low) if high != low else 0.5

    points = [
        Point(number, each, x / right, down(value), list(map(down, each.interval or ())))
        for number, each, x, value in shown
    ]
    return Scatter(low, high, right, points, _labels(points))


def _labels(points: Sequence[Point]) -> list[Label]:
    """Points whose labels would cover each other share one, beside the rightmost of them."""
    crowds: list[list[Point]] = []
    for point in sorted(points, key=lambda each: -each.x):
        if crowd := next((each for each in crowds if _is_near(point, each[0])), None):
            crowd.append(point)
        else:
            crowds.append([point])
    return [Label(_listed(sorted(each.number for each in crowd)), crowd[0].x, crowd[0].y) for crowd in crowds]


def _is_near(one: Point, other: Point) -> bool:
    return abs(one.x - other.x) < LABEL_WIDTH and abs(one.y - other.y) < LABEL_HEIGHT


def _listed(numbers: Sequence[int]) -> str:
    if len(numbers) > MOST_IN_A_LABEL:
        return f"{_listed(numbers[: MOST_IN_A_LABEL - 1])}…"
    return ", ".join(map(str, numbers))
