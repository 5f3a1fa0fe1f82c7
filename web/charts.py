"""The arithmetic of the charts; macros/chart.html draws them."""

import math
from collections.abc import Iterable


def ceiling(values: Iterable[float | None]) -> float:
    """A round top for an axis, whose half is round too."""
    highest = max((value for value in values if value), default=2)
    magnitude = 10.0 ** math.floor(math.log10(highest))
    top = next(step * magnitude for step in (1, 2, 4, 6, 8, 10) if step * magnitude >= highest)
    return 2 if top == 1 else top


def at(value: float, low: float, high: float) -> str:
    """Where `value` lies on an axis, as an SVG length. Percentages let a chart stretch without stretching its text."""
    return f"{100 * (value - low) / (high - low) if high != low else 50:.2f}%"


def labelled(count: int, most: int = 8) -> range:
    """Which of `count` positions get a label."""
    return range(0, count, max(1, math.ceil(count / most)))
