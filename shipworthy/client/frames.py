"""Runs as a pandas DataFrame. pandas is the user's to install."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shipworthy.errors import ShipworthyError

# A score's own column has the first of these that any run gave it.
_PARTS = {"passed": "boolean", "value": "float64", "label": "object"}
_NUMBERS = ("duration", "cost")


def frame_of(runs: Iterable[Mapping[str, Any]], columns: Sequence[str], score_names: Iterable[str] = ()) -> Any:
    """A row for each run, by its id: `columns`, its error, each key of its metadata, and each score with its reason."""
    try:
        import pandas as pd
    except ImportError:
        raise ShipworthyError("This needs pandas: pip install pandas") from None
    rows = [{**run, "scores": _by_source(run["scores"])} for run in runs]
    index = pd.Index([run["id"] for run in rows], name="run")
    series = {name: pd.Series(values, index, dtype) for name, values, dtype in _columns(rows, columns, score_names)}
    frame = pd.DataFrame(series, index)
    if "started_at" in columns:
        frame["started_at"] = pd.to_datetime(frame["started_at"], format="ISO8601", utc=True)
    return frame


def _by_source(scores: Mapping[str, Any]) -> dict[str, Any]:
    """A person's or an end user's score never shares a column with an evaluator's."""
    named: dict[str, Any] = {}
    for name, score in scores.items():
        # The server numbers a name that an evaluator has too, which differs from run to run.
        plain = name if score["source"] == "evaluator" else f"{score['source']}.{name.partition('#')[0]}"
        named[f"{score['source']}.{name}" if plain in named else plain] = score
    return named


def _columns(
    runs: Sequence[Mapping[str, Any]], columns: Sequence[str], score_names: Iterable[str]
) -> Iterator[tuple[str, list[Any], str | None]]:
    for name in columns:
        # Left to itself, pandas would make a float of a long integer that stands beside a null.
        dtype = "object" if name in ("input", "expected", "output") else "float64" if name in _NUMBERS else None
        yield name, [run[name] for run in runs], dtype
    yield "error", [run["error"] and run["error"]["message"] for run in runs], "object"
    metadata = [run["metadata"] if isinstance(run["metadata"], dict) else {} for run in runs]
    for key in dict.fromkeys(key for each in metadata for key in each):
        yield f"metadata.{key}", [each.get(key) for each in metadata], None
    for name in dict.fromkeys([*score_names, *(name for run in runs for name in run["scores"])]):
        scores = [run["scores"].get(name, {}) for run in runs]
        first, *more = [part for part in _PARTS if any(each.get(part) is not None for each in scores)] or ["passed"]
        yield f"scores.{name}", [each.get(first) for each in scores], _PARTS[first]
        for part in more:
            yield f"{part}s.{name}", [each.get(part) for each in scores], _PARTS[part]
        yield f"reasons.{name}", [each.get("reason") for each in scores], "object"
