"""What differs between two values, word by word."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import regex

from web.formats import as_json

# Matching takes quadratic time at worst, so a longer middle is marked as changed whole.
MOST_WORDS = 1500
_WORD = regex.compile(r"\w+|\s+|.", regex.DOTALL)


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
