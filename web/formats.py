"""How values read on a page: template filters, word-by-word differences, and the arithmetic of charts.

An unknown value shows as a dash.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import SequenceMatcher
from typing import Any
from urllib.parse import quote

import regex
from markupsafe import Markup, escape
from pydantic import BaseModel

from models.tables.base import without_suffix
from scoring.statistics import figure
from scoring.statistics import percent as one_decimal
from scoring.transcripts import chat_in, headline
from services.experiments.reports import counted, plain, short_image, verdict_text

UNKNOWN = "–"
# Matching takes quadratic time at worst, so a longer middle is marked as changed whole.
MOST_WORDS = 1500
_WORD = regex.compile(r"\w+|\s+|.", regex.DOTALL)


def _plain(value: Any) -> Any:
    return value.model_dump() if isinstance(value, BaseModel) else str(value)


def as_json(value: Any, indent: int | None = 2) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_plain)


def as_text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else as_json(value)


def editable(value: Any) -> str:
    """For a field of the kind `loose`: text that the page reads back as exactly this value."""
    if value is None:
        return ""
    if not isinstance(value, str) or not value or not value.replace("\n", "").replace("\t", "").isprintable():
        return as_json(value)
    try:
        json.loads(value)
    except (ValueError, RecursionError):
        return value
    return as_json(value)


def as_pairs(fields: dict[str, Any] | None) -> str:
    """For a field of the kind `pairs`: a line for each, or JSON if a name would not read back."""
    if not all(name.isidentifier() for name in fields or {}):
        return as_json(fields)
    return "\n".join(f"{name}: {_on_one_line(value)}" for name, value in (fields or {}).items())


def _on_one_line(value: Any) -> str:
    is_plain = isinstance(value, str) and editable(value) == value.strip() and "\n" not in value
    return value if is_plain else as_json(value, None)


def brief(value: Any, length: int = 160) -> str:
    """One short line. An object of one field shows that field alone, and a chat its question."""
    if value is None:
        return UNKNOWN
    if chat_in(value):
        return headline(value, length)
    if isinstance(value, dict) and value:
        fields = [(name, brief(field, length)) for name, field in list(value.items())[:8]]
        text = fields[0][1] if len(fields) == 1 else " · ".join(f"{name}: {field}" for name, field in fields)
    else:
        text = value if isinstance(value, str) else as_json(value, None)
    return text if len(text) <= length else text[: length - 1] + "…"


def abridged(name: str, length: int) -> str:
    """Keeps both ends, since names that start alike differ at their end."""
    head = (length - 1) // 2
    return name if len(name) <= length else f"{name[:head]}…{name[head + 1 - length :]}"


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def compact(value: float) -> str:
    """Short enough for an axis."""
    size, unit = next(((size, unit) for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if value >= size), (1, ""))
    return f"{round(value / size, 1):g}{unit}"


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100% from something that is not."""
    if share is None:
        return UNKNOWN
    return one_decimal(share).replace(".0%", "%")


def share_of(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def points(difference: float | None) -> str:
    if difference is None:
        return UNKNOWN
    return f"{difference * 100:+.1f}".removesuffix(".0").replace("-", "−") if difference else "0"


def money(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    if 0 < usd < 0.0001:
        return "<$0.0001"
    return f"${usd:,.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return UNKNOWN
    for unit, size in (("h", 3_600_000), ("min", 60_000), ("s", 1000)):
        if milliseconds >= size:
            return f"{milliseconds / size:.1f} {unit}"
    return f"{milliseconds:.0f} ms"


def ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    if abs(seconds) >= 30 * 86400:
        return f"{moment.day} {moment:%b %Y}"
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if count := int(abs(seconds) / size + 0.01):
            return f"{count} {unit} ago" if seconds > 0 else f"in {count} {unit}"
    # Two machines' clocks may differ by a second.
    return "just now" if seconds > -1 else "in under a minute"


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def plain_name(entry: Any) -> str:
    """The name of a catalog entry, for a place that shows its project too, or links to one that does."""
    if isinstance(entry, str):
        return without_suffix(entry)
    return without_suffix(entry.name) if getattr(entry, "project", None) else str(entry.name)


def with_headings(rows: Markup, headings: Sequence[str]) -> Markup:
    """A table's rows with each cell's heading on it, which a narrow screen shows beside the cell."""
    labels = iter(headings)

    def label(tag: re.Match[str]) -> str:
        nonlocal labels
        if tag[0] == "<tr":
            labels = iter(headings)
            return tag[0]
        return f'{tag[0]} data-heading="{escape(next(labels, "").removeprefix(">"))}"'

    # What users wrote is escaped by now, so each of these tags is a template's own.
    return Markup(re.sub(r"<t[rdh]\b", label, rows))


def failed_first(scores: dict[str, Any], first: str | None = None) -> list[tuple[str, Any]]:
    """A run's scores with their names. The one called `first` comes before even those that failed."""
    return sorted(scores.items(), key=lambda each: (each[0] != first, each[1].passed is not False))


def segment(name: object) -> str:
    """A name as one part of a path."""
    return quote(str(name), safe="")


_ALL = (
    as_json,
    as_text,
    editable,
    as_pairs,
    brief,
    abridged,
    number,
    compact,
    counted,
    short_image,
    plain,
    verdict_text,
    percent,
    figure,
    share_of,
    points,
    money,
    duration,
    ago,
    words,
    plain_name,
    with_headings,
    failed_first,
    segment,
)
FILTERS: dict[str, Callable[..., Any]] = {function.__name__: function for function in _ALL}


@dataclass(frozen=True)
class Piece:
    before: str
    after: str
    changed: bool


def diff(before: Any, after: Any) -> list[Piece]:
    if not (isinstance(before, str) and isinstance(after, str)):
        before, after = as_json(before), as_json(_ordered_like(before, after))
    old, new = _WORD.findall(before), _WORD.findall(after)
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    head, tail = "".join(old[:start]), "".join(old[len(old) - end :])
    middle = _pieces(old[start : len(old) - end], new[start : len(new) - end])
    return [Piece(head, head, False), *middle, Piece(tail, tail, False)]


def _ordered_like(model: Any, value: Any) -> Any:
    """The order of an object's keys is no difference."""
    if not (isinstance(model, dict) and isinstance(value, dict)):
        return value
    shared = {name: _ordered_like(model[name], value[name]) for name in model if name in value}
    return shared | {name: field for name, field in value.items() if name not in model}


def _shared(old: list[str], new: list[str]) -> int:
    differing = (index for index, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _pieces(old: list[str], new: list[str]) -> list[Piece]:
    if max(len(old), len(new)) > MOST_WORDS:
        return [Piece("".join(old), "".join(new), True)]
    return [
        Piece("".join(old[old_start:old_end]), "".join(new[new_start:new_end]), kind != "equal")
        for kind, old_start, old_end, new_start, new_end in SequenceMatcher(str.isspace, old, new).get_opcodes()
    ]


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
