"""Turning a cell's text into a value of the type that the schema, the mapping or an export gives it."""

import re
from collections.abc import Callable
from typing import Any, Self

from models import jsontext

Convert = Callable[[str], Any]

_NUMBER = re.compile(r"([+-]?)0*(\d+)(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class ShownNumber(str):
    """The text of a workbook's number cell, which remembers its number in case a number is wanted."""

    number: float

    def __new__(cls, text: str, number: float) -> Self:
        shown = super().__new__(cls, text)
        shown.number = number
        return shown


def to_number(text: str) -> Any:
    if isinstance(text, ShownNumber):
        return text.number
    match = _NUMBER.fullmatch(re.sub(r"^([+-]?)\.", r"\g<1>0.", text.strip().replace("−", "-")))
    if match is None:
        raise ValueError("a number; write it like 1234.5, with no unit or thousands separator")
    try:
        return jsontext.loads("".join(match.groups("")).lstrip("+"))
    except ValueError:
        raise ValueError("a number that JSON can hold; make it smaller") from None


def to_integer(text: str) -> int:
    number = to_number(text)
    if number != int(number):
        raise ValueError("a whole number; remove its decimals")
    return int(number)


def to_boolean(text: str) -> bool:
    try:
        return _BOOLEANS[text.strip().lower()]
    except KeyError:
        raise ValueError("true or false; write one of those") from None


def to_json(text: str) -> Any:
    try:
        return jsontext.loads(text.lower() if text in ("TRUE", "FALSE") else text)
    except ValueError:
        raise ValueError("valid JSON; correct it, or give the column the type text") from None


def structure_or_text(text: str) -> Any:
    """An object or a list if the cell holds one; anything else stays text."""
    return exported_value(text) if text.lstrip().startswith(("{", "[")) else str(text)


def exported_value(text: str) -> Any:
    """A cell of an export that writes text bare and all else as JSON. No exporter writes the number 1.1 as 1.10."""
    try:
        value = jsontext.loads(text)
    except ValueError:
        return str(text)
    return str(text) if isinstance(value, float) and repr(value) != text else value


BY_NAME: dict[str, Convert] = {
    "text": str,
    "string": str,
    "number": to_number,
    "integer": to_integer,
    "boolean": to_boolean,
    "json": to_json,
}


def for_json_types(types: set[str]) -> Convert | None:
    """The conversion for a value that a schema allows to be of these types; None if the schema does not say."""
    types = types - {"null"}
    if not types:
        return None
    if "string" in types:
        return str
    if types == {"integer", "number"}:
        return to_number
    return BY_NAME.get(min(types), to_json) if len(types) == 1 else to_json
