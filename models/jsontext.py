"""JSON as we read and store it: any string is kept exactly, and what JSON cannot say is refused."""

import json
import math
from collections.abc import Callable
from typing import Any

MAX_DEPTH = 100
TOO_DEEP = f"JSON may be nested at most {MAX_DEPTH} levels deep"

# ASCII escapes carry NUL and lone surrogates through Postgres, which refuses both as text.
dumps: Callable[[Any], str] = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def loads(text: str | bytes) -> Any:
    """Parse JSON from outside. Raises ValueError for bad syntax, NaN, Infinity or too much nesting."""
    return _parse(_STRICT, text)


def loads_lenient(text: str | bytes) -> tuple[Any, bool]:
    """Like `loads`, but NaN and Infinity become null. Also says whether any did."""
    try:
        return loads(text), False
    except _NotFinite:
        return _parse(_LENIENT, text), True


def stored(text: str | None) -> Any:
    """Parse what `dumps` wrote; SQL NULL is JSON null."""
    return None if text is None else json.loads(text)


def to_store(value: Any) -> str | None:
    return None if value is None else dumps(value)


def is_larger(limit: int, *texts: str | None) -> bool:
    """Whether what `dumps` wrote comes to more than `limit` bytes in UTF-8, in which no letter needs an escape."""
    given = [text for text in texts if text]
    if sum(map(len, given)) <= limit:
        return False
    plain = (json.dumps(json.loads(text), separators=(",", ":"), ensure_ascii=False) for text in given)
    return sum(len(text.encode(errors="surrogatepass")) for text in plain) > limit


class _NotFinite(ValueError):
    pass


def _refuse(literal: str) -> float:
    raise _NotFinite(f"{literal[:20]} is not a number that JSON can hold")


def _finite(literal: str) -> float:
    number = float(literal)
    return number if math.isfinite(number) else _refuse(literal)


def _finite_or_null(literal: str) -> float | None:
    number = float(literal)
    return number if math.isfinite(number) else None


_STRICT = json.JSONDecoder(parse_constant=_refuse, parse_float=_finite)
_LENIENT = json.JSONDecoder(parse_constant=_finite_or_null, parse_float=_finite_or_null)


def _parse(decoder: json.JSONDecoder, source: str | bytes) -> Any:
    text = source if isinstance(source, str) else source.decode("utf-8-sig")
    try:
        value = decoder.decode(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    # Counting brackets is far quicker than walking, and clears nearly every value.
    if text.count("[") + text.count("{") > MAX_DEPTH:
        _check_depth(value)
    return value


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, list | dict) else []
    for _ in range(MAX_DEPTH):
        members = (member for node in level for member in (node.values() if isinstance(node, dict) else node))
        level = [member for member in members if isinstance(member, list | dict)]
        if not level:
            return
    raise ValueError(TOO_DEEP)
