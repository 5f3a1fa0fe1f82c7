"""Finding the JSON that a model gave as its final answer, among reasoning, fences and prose.

Slips with one possible reading are forgiven: JSON5's (trailing commas, single quotes, bare keys, comments), Python's
constants and stray backslashes. Nothing is repaired by guessing, as an unclosed object or an unescaped quote would be.
"""

import json
import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import json5

MAX_ATTEMPTS = 100
"""Each attempt may read the whole reply, so a fixed number of them keeps the search linear."""
MAX_LENIENT_LENGTH = 50_000
"""Longer than any reply that we ask for. The lenient parser is slow, and is given no more than this."""

_REASONING_START = r"<(?:think|thinking|reasoning)>|\[THINK\]|<\|channel\|>analysis"
_REASONING_END = re.compile(r"</(?:think|thinking|reasoning)>|\[/THINK\]|<\|channel\|>final")
_OBJECT_START = r"""\{\s*+(?:["']|\w++\s*+:|/[/*])"""
_LANDMARK = re.compile(f"(?P<start>{_REASONING_START})|(?P<end>{_REASONING_END.pattern})|{_OBJECT_START}")
_BACKSLASH = re.compile(r"""(\\(?:["'\\/bfnrt]|u[0-9a-fA-F]{4}))|\\""")
_STRING_OR_CONSTANT = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|\b(?:True|False|None)\b""", re.DOTALL)
# Each is as long as its replacement, so positions in the text still hold.
_CONSTANTS = {"True": "true", "False": "false", "None": "null"}


class Unreadable(Exception):
    """Its text finishes the sentence "The reply ..."."""


class Piece(NamedTuple):
    """A stretch of a reply: an outermost object, or else text, with no `fields`."""

    text: str
    fields: dict[str, Any] | None = None


def final_answer(reply: str) -> list[Piece]:
    """What follows the model's reasoning. A tag that stands inside an object is only quoted there."""
    text = _BACKSLASH.sub(lambda found: found[1] or "\\\\", reply)
    pieces: list[Piece] = []
    position, reasoning = 0, False
    for _ in range(MAX_ATTEMPTS):
        landmark = _LANDMARK.search(text, position)
        if landmark is None:
            if reasoning:
                raise Unreadable("ends in the middle of its reasoning")
            return [*pieces, Piece(text[position:])]
        if landmark["start"] or landmark["end"]:
            # Some servers put the opening tag in the prompt, so the closing one may come alone.
            pieces, position, reasoning = [], landmark.end(), bool(landmark["start"])
            continue
        fields, end = _object_at(text, landmark.start())
        if fields is None:
            # Skipping what was read keeps an object that lies inside a broken one from passing for the answer.
            tag = _REASONING_END.search(text, landmark.end(), end)
            end = tag.start() if tag else max(end, landmark.end())
        pieces += [Piece(text[position : landmark.start()]), Piece(text[landmark.start() : end], fields)]
        position = end
    raise Unreadable("holds too many pieces of JSON")


def ends_malformed(pieces: list[Piece], keys: Collection[str]) -> bool:
    """Whether the model's last word on these keys is not readable. An earlier object is then only a draft."""
    tail: list[str] = []
    for piece in reversed(pieces):
        if piece.fields is None:
            tail.append(piece.text)
        elif piece.fields.keys() & set(keys):
            break
    names = "|".join(map(re.escape, keys))
    return re.search(rf"""(?:["']|[{{,]\s*+)(?:{names})["']?\s*+:""", "".join(reversed(tail))) is not None


class _Contradiction(Exception):
    """An object gives two different values for one key."""


def _without_contradictions(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise _Contradiction
    return found


# Not strict: models put raw line breaks in strings.
_decode = json.JSONDecoder(object_pairs_hook=_without_contradictions, strict=False).raw_decode


def _object_at(text: str, start: int) -> tuple[dict[str, Any] | None, int]:
    """The object and where it ends, or None and how far it could be read."""
    try:
        try:
            return _decode(text, start)
        except json.JSONDecodeError as error:
            fields, length = _decode_leniently(text[start : start + MAX_LENIENT_LENGTH])
            return fields, max(start + length, error.pos)
    except _Contradiction:
        raise Unreadable("gives two different values for one key") from None
    except (RecursionError, ValueError):
        raise Unreadable("holds JSON that is too deep or too large to read") from None


def _decode_leniently(text: str) -> tuple[dict[str, Any] | None, int]:
    text = _STRING_OR_CONSTANT.sub(lambda found: _CONSTANTS.get(found[0], found[0]), text)
    fields, _, length = json5.parse(
        text, strict=False, consume_trailing=False, object_pairs_hook=_without_contradictions
    )
    return fields, length
