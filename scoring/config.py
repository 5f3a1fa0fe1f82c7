"""Reading the settings of an evaluator or a mapping, with errors that name the field."""

from collections.abc import Sequence
from typing import Any

from scoring.errors import Malformed, subfield
from scoring.templates import as_read
from scoring.text import shorten
from scoring.values import show

MAX_NAME_LENGTH = 200


def read_object(value: Any, field: str, keys: Sequence[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Malformed(field, f"Give an object, with keys from: {', '.join(keys)}.")
    for key in value:
        if key not in keys:
            where = subfield(field, shorten(str(key), MAX_NAME_LENGTH))
            raise Malformed(where, f"This key is unknown; the keys are: {', '.join(keys)}.")
    return value


def read_list(value: Any, field: str, most: int) -> list[Any]:
    if not isinstance(value, list) or not 1 <= len(value) <= most:
        raise Malformed(field, f"Give a list of 1 to {most:,} entries.")
    return value


def read_text(value: Any, field: str, longest: int) -> str:
    if not isinstance(value, str) or not value.strip() or len(value) > longest:
        fix = "; put it in quotes" if isinstance(value, int | float) else ""
        raise Malformed(field, f"Give text of 1 to {longest:,} characters, not {show(value)}{fix}.")
    return value


def read_template(value: Any, field: str, longest: int) -> str:
    """Text that may hold placeholders. Literal braces count as long as they read, not as long as they are spelled."""
    read_text(as_read(value) if isinstance(value, str) else value, field, longest)
    return str(value)


def read_choice(value: Any, field: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise Malformed(field, f"Give one of {', '.join(choices)}, not {show(value)}.")
    return value


def read_named(value: Any, field: str, most: int, keys: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A list of objects that each give a score, by their names, in order."""
    entries: dict[str, dict[str, Any]] = {}
    for index, entry in enumerate(read_list(value, field, most)):
        where = f"{field}.{index}"
        name = read_text(read_object(entry, where, ("name", *keys)).get("name"), f"{where}.name", MAX_NAME_LENGTH)
        if not name.isprintable():
            raise Malformed(f"{where}.name", "A name is one line of printable characters.")
        if name in entries:
            raise Malformed(f"{where}.name", f"The name {show(name)} is used twice; give each its own.")
        entries[name] = entry
    return entries
