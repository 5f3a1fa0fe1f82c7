"""The demo's own evaluator, which gives a number."""

from typing import Any


def amount_error(output: dict[str, Any], expected: dict[str, Any]) -> float:
    """How far off the amount is, as a share of the right one, and at most 1."""
    right = float(expected["amount"])
    return min(abs(float(output["amount"] or 0) - right) / right, 1)
