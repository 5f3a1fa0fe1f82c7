"""JSON values: equality, identity, dotted paths, JSON pointers and short renderings."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any, Final, NamedTuple

from scoring.errors import Malformed
from scoring.text import shorten

MAX_PATH_LENGTH = 500
MAX_DEPTH = 100
SHOWN_LENGTH = 200
_FENCE = re.compile(r"```[A-Za-z0-9]*+(.*)```", re.DOTALL)
_sorted_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode
_readable_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
Pointer = tuple[str, ...]


class Missing(Enum):
    MISSING = "missing"


MISSING: Final = Missing.MISSING
"""No value at all, which is not the same as null."""


def _whole_as_int(literal: str) -> int | float:
    number = float(literal)
    # Through Decimal, so that 1e23 is ten to the 23rd and not the nearest binary fraction.
    return int(Decimal(literal)) if number.is_integer() else number


_with_whole_numbers = json.JSONDecoder(parse_float=_whole_as_int).decode


def canonical(value: Any) -> str:
    """ASCII JSON that two values share exactly when they are equal as JSON."""
    text = _sorted_json(value)
    if ".0" in text or "e+" in text:
        return _sorted_json(_with_whole_numbers(text))
    return text


def json_equal(a: Any, b: Any) -> bool:
    """JSON's equality: 1 is 1.0, true is not 1, and the order of keys does not count. MISSING equals nothing."""
    if a is MISSING or b is MISSING:
        return False
    if type(a) is type(b) and (type(a) in (int, bool) or (type(a) is str and a.isascii())):
        return bool(a == b)
    return canonical(a) == canonical(b)


def digest(value: Any) -> str:
    return hashlib.blake2b(canonical(value).encode(), digest_size=16).hexdigest()


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_decimal(number: float) -> Decimal:
    """The number as it was written: 0.1 is one tenth."""
    return Decimal(repr(number) if isinstance(number, float) else number)


def unwrapped(value: Any) -> Any:
    """The object or list that a text spells as JSON, in a code fence or not. Anything else stays as it is."""
    if not isinstance(value, str):
        return value
    fenced = _FENCE.search(value) if "```" in value and value.count("```") == 2 else None
    for text in (value, *([fenced[1]] if fenced else [])):
        if text.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                parsed = json.loads(text, parse_constant=int)
                refuse_deep(parsed)
                return parsed
    return value


def right_answers(expected: Any) -> list[Any]:
    """`{"any_of": [...]}` stands for several right answers, and any other value for one."""
    answers = expected.get("any_of") if isinstance(expected, dict) and len(expected) == 1 else None
    return answers if isinstance(answers, list) and answers else [expected]


def lookup(value: Any, parts: Sequence[str]) -> Any:
    """What lies at a path, or MISSING. It reaches into JSON text, and tries "a.b" as one key if `a.b` fails."""
    if not parts:
        return value
    value = unwrapped(value)
    if isinstance(value, dict):
        for taken in range(1, len(parts) + 1):
            key = ".".join(parts[:taken])
            if key in value and (found := lookup(value[key], parts[taken:])) is not MISSING:
                return found
    elif isinstance(value, list) and parts[0].isascii() and parts[0].isdigit() and int(parts[0]) < len(value):
        return lookup(value[int(parts[0])], parts[1:])
    return MISSING


def parse_path(path: Any, field: str) -> tuple[str, ...]:
    if not isinstance(path, str) or len(path) > MAX_PATH_LENGTH or "" in path.split("."):
        raise Malformed(field, f"{show(path)} is not a path; join keys with dots, in {MAX_PATH_LENGTH} characters.")
    return tuple(path.split("."))


def parse_output_path(path: Any, field: str) -> tuple[str, ...]:
    """The parts that follow `output` in `output` or `output.a.b`."""
    root, *parts = parse_path(path, field)
    if root != "output":
        raise Malformed(field, f"{show(path)} must be output, or start with it, as output.items.0 does.")
    return tuple(parts)


def refuse_deep(value: Any) -> None:
    """Keeps what a user wrote shallow enough to walk by recursion."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = (node.values() if isinstance(node, dict) else node for node in level if _holds_values(node))
        level = [child for container in containers for child in container]
        if not level:
            return
    raise Malformed("", f"This is nested more than {MAX_DEPTH} levels deep; flatten it.")


def _holds_values(value: Any) -> bool:
    return isinstance(value, dict | list)


def show(value: Any) -> str:
    """A short rendering for a reason or an error message."""
    if value is MISSING:
        return "nothing"
    try:
        return shorten(_readable_json(value[:SHOWN_LENGTH] if isinstance(value, str | list) else value), SHOWN_LENGTH)
    except (RecursionError, ValueError, TypeError):
        return f"a value of type {type(value).__name__} that cannot be shown"


def parse_pointer(path: Any, field: str) -> Pointer:
    if not isinstance(path, str) or not path.startswith("/") or path == "/" or len(path) > MAX_PATH_LENGTH:
        raise Malformed(field, f"{show(path)} is not a path; start with a slash and name a field, as in /order/id.")
    if re.search(r"~(?![01])", path):
        raise Malformed(field, "In a path, write ~0 for a tilde and ~1 for a slash within a name.")
    return tuple(part.replace("~1", "/").replace("~0", "~") for part in path[1:].split("/"))


def spell(pointer: Pointer) -> str:
    return "".join("/" + part.replace("~", "~0").replace("/", "~1") for part in pointer) or "/"


def _members(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(index): each for index, each in enumerate(value)}
    return value if isinstance(value, dict) else {}


def value_at(value: Any, pointer: Pointer) -> Any:
    for part in pointer:
        value = _members(value).get(part, MISSING)
    return value


class Difference(NamedTuple):
    """Either side may be MISSING."""

    at: Pointer
    left: Any
    right: Any


def differences(a: Any, b: Any, ignored: Sequence[Pointer] = (), at: Pointer = ()) -> Iterator[Difference]:
    """Where two values differ. In an ignored path, `*` stands for any one name or index."""
    if any(_fits(at, pattern) for pattern in ignored):
        return
    if isinstance(a, dict | list) and type(a) is type(b):
        left, right = _members(a), _members(b)
        for name in left | right:
            yield from differences(left.get(name, MISSING), right.get(name, MISSING), ignored, (*at, name))
    elif not json_equal(a, b):
        yield Difference(at, a, b)


def changes(before: Any, after: Any) -> list[dict[str, Any]]:
    """Each has a `path`. One that added a value has no `before`, and one that removed a value has no `after`."""
    found = ({"path": spell(at), "before": old, "after": new} for at, old, new in differences(before, after))
    return [{name: value for name, value in each.items() if value is not MISSING} for each in found]


def _fits(pointer: Pointer, pattern: Pointer) -> bool:
    return len(pointer) == len(pattern) and all(want in ("*", got) for got, want in zip(pointer, pattern, strict=True))
