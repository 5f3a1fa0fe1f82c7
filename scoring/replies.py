"""Finding the JSON in a model's reply, among fences and prose."""

import json
import re
from typing import Any

MAX_ATTEMPTS = 100
"""Each attempt may read the whole reply, so a fixed number of them keeps the search linear."""

_OPENING = re.compile(r'\{\s*"')


class Unreadable(Exception):
    """Its text finishes the sentence "The reply ..."."""


def _without_contradictions(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise Unreadable("gives two different values for one key")
    return found


# Not strict: models put raw line breaks in strings.
_decode = json.JSONDecoder(object_pairs_hook=_without_contradictions, strict=False).raw_decode


def objects_in(text: str) -> list[dict[str, Any]]:
    """The outermost JSON objects in a text. One that lies inside another, whole or cut short, is not among them."""
    objects: list[dict[str, Any]] = []
    position = 0
    for _ in range(MAX_ATTEMPTS):
        opening = _OPENING.search(text, position)
        if opening is None:
            return objects
        try:
            found, position = _decode(text, opening.start())
            objects.append(found)
        except json.JSONDecodeError as error:
            position = max(error.pos, opening.end())
        except (RecursionError, ValueError):
            raise Unreadable("holds JSON that is too deep or too large to read") from None
    raise Unreadable("holds too many pieces of JSON")
