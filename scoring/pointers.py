"""Paths into a tool's arguments, written as JSON pointers: /order/id."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from scoring.errors import Malformed
from scoring.values import MAX_PATH_LENGTH, MISSING, json_equal, show

Pointer = tuple[str, ...]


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


def differences(a: Any, b: Any, ignored: Sequence[Pointer] = (), at: Pointer = ()) -> Iterator[Pointer]:
    """Where two values differ. In an ignored path, `*` stands for any one name or index."""
    if any(_fits(at, pattern) for pattern in ignored):
        return
    if isinstance(a, dict | list) and type(a) is type(b):
        left, right = _members(a), _members(b)
        for name in left | right:
            yield from differences(left.get(name, MISSING), right.get(name, MISSING), ignored, (*at, name))
    elif not json_equal(a, b):
        yield at


def _fits(pointer: Pointer, pattern: Pointer) -> bool:
    return len(pointer) == len(pattern) and all(want in ("*", got) for got, want in zip(pointer, pattern, strict=True))
