"""How values read on a page. Each function is a template filter; an unknown value shows as a dash."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from services.experiments.wording import counted, short_image
from services.experiments.wording import percent as one_decimal

UNKNOWN = "–"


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
    """One short line. An object of one field shows that field alone."""
    if value is None:
        return UNKNOWN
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
    return "just now"


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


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
    percent,
    share_of,
    points,
    money,
    duration,
    ago,
    words,
    segment,
)
FILTERS: dict[str, Callable[..., Any]] = {function.__name__: function for function in _ALL}
