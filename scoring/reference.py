"""The `reference` evaluator: the output beside the expected answer, one score for each field."""

import decimal
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeVar

from scoring.config import read_choice, read_list, read_object
from scoring.errors import Malformed, subfield
from scoring.scores import Case, Score
from scoring.text import normalize, plain, shorten
from scoring.values import MISSING, SHOWN_LENGTH, as_decimal, is_number, json_equal, lookup, parse_path, show

MAX_FIELDS = 1_000
MODES = ("exact", "normalized", "number")
WHOLE = "output"
"""The score's name when the expected answer has no fields."""

_NUMERAL = re.compile(r"[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{3})++|\d++)(?:\.\d*+)?|\.\d++)(?:[eE][+-]?\d{1,4})?", re.ASCII)
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)

Setting = TypeVar("Setting")


class Reference:
    def __init__(self, config: Any) -> None:
        settings = read_object(config, "", ("fields", "mode", "tolerance"))
        self._fields = _read_fields(settings.get("fields", "all"))
        self._modes = self._per_path(settings.get("mode"), "mode", _read_mode)
        self._tolerances = self._per_path(settings.get("tolerance"), "tolerance", _read_tolerance)

    def score_names(self, expected: Any) -> list[str]:
        if expected is None:
            return []
        if self._fields is not None:
            return list(self._fields)
        return list(expected) if isinstance(expected, dict) else [WHOLE]

    def score(self, case: Case) -> list[Score]:
        scores = []
        for name in self.score_names(case.expected):
            parts = self._parts(name, case.expected)
            scores.append(self._score_field(name, lookup(case.expected, parts), lookup(case.compared, parts)))
        return scores

    def _parts(self, name: str, expected: Any) -> tuple[str, ...]:
        if name == WHOLE and not isinstance(expected, dict):
            return ()
        return (name,) if self._fields is None else self._fields[name]

    def _score_field(self, name: str, expected: Any, actual: Any) -> Score:
        if expected is MISSING:
            return Score(name, None, "The expected answer has no such field.")
        mode = _nearest(self._modes, name, "exact")
        tolerance = _nearest(self._tolerances, name, Decimal(0))
        try:
            mismatch = self._mismatch(name, expected, actual, mode, tolerance)
        except RecursionError:
            return Score(name, None, "The values are nested too deeply to compare.", broke=True)
        if mismatch is None:
            return Score(name, True, _beside(expected, actual, mode, tolerance))
        path, reason = mismatch
        return Score(name, False, reason if path == name else f"{shorten(path, SHOWN_LENGTH)}: {reason}")

    def _mismatch(self, path: str, expected: Any, actual: Any, mode: str, tolerance: Decimal) -> tuple[str, str] | None:
        """The first place where the two differ, and how. A path's settings hold for all that lies under it."""
        mode = self._modes.get(path, mode)
        tolerance = self._tolerances.get(path, tolerance)
        keys = _shared_keys(expected, actual)
        if keys is None:
            same = _same(expected, actual, mode, tolerance)
            return None if same else (path, _beside(expected, actual, mode, tolerance) + _advice(expected, actual))
        for key in keys:
            if found := self._mismatch(f"{path}.{key}", expected[key], actual[key], mode, tolerance):
                return found
        return None

    def _per_path(self, setting: Any, field: str, read: Callable[[Any, str], Setting]) -> dict[str, Setting]:
        """A setting for each path; one that is given for every field is kept under the empty path."""
        if setting is None:
            return {}
        if not isinstance(setting, dict):
            return {"": read(setting, field)}
        for path in setting:
            parts = parse_path(path, field)
            if self._fields and not any(_overlap(parts, compared) for compared in self._fields.values()):
                raise Malformed(subfield(field, path), "This path is not compared; add it to fields, or remove it.")
        return {path: read(value, subfield(field, path)) for path, value in setting.items()}


def _read_fields(fields: Any) -> dict[str, tuple[str, ...]] | None:
    if fields == "all":
        return None
    if not isinstance(fields, list):
        raise Malformed("fields", f'Give "all" or a list of paths, not {show(fields)}.')
    paths: dict[str, tuple[str, ...]] = {}
    for index, path in enumerate(read_list(fields, "fields", MAX_FIELDS)):
        parts = parse_path(path, f"fields.{index}")
        if path in paths:
            raise Malformed(f"fields.{index}", f"{show(path)} is listed twice; remove one.")
        paths[path] = parts
    return paths


def _read_mode(mode: Any, field: str) -> str:
    return read_choice(mode, field, MODES)


def _read_tolerance(tolerance: Any, field: str) -> Decimal:
    if not is_number(tolerance) or not 0 <= tolerance < float("inf"):
        raise Malformed(field, f"Give a number, 0 or more, not {show(tolerance)}.")
    return as_decimal(tolerance)


def _overlap(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    return one[: len(other)] == other[: len(one)]


def _nearest(settings: dict[str, Setting], path: str, default: Setting) -> Setting:
    if path in settings:
        return settings[path]
    above = max((key for key in settings if path.startswith(f"{key}.")), key=len, default="")
    return settings.get(above, default)


def _shared_keys(expected: Any, actual: Any) -> Any:
    """The keys or indexes of two containers of one shape; None for anything else."""
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        return expected.keys()
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return range(len(expected))
    return None


def _same(expected: Any, actual: Any, mode: str, tolerance: Decimal) -> bool:
    if mode == "normalized" and isinstance(expected, str) and isinstance(actual, str):
        return normalize(expected) == normalize(actual)
    if mode == "number" and (wanted := _number(expected)) is not None and (got := _number(actual)) is not None:
        return _EXACT.subtract(wanted, got).copy_abs() <= tolerance
    return json_equal(expected, actual)


def _number(value: Any) -> Decimal | None:
    if is_number(value):
        number = as_decimal(value)
        return number if number.is_finite() else None
    if isinstance(value, str) and _NUMERAL.fullmatch(numeral := plain(value).strip()):
        return Decimal(numeral.replace(",", ""))
    return None


def _beside(expected: Any, actual: Any, mode: str, tolerance: Decimal) -> str:
    margin = f" ± {tolerance}" if mode == "number" and tolerance else ""
    return f"expected {show(expected)}{margin}, got {show(actual)}"


def _advice(expected: Any, actual: Any) -> str:
    """A spreadsheet's cells are text, so a right answer can fail by its quotes alone."""
    by_quotes = is_number(expected) != is_number(actual) and _same(expected, actual, "number", Decimal(0))
    return " (one is text; the mode `number` takes them as equal)" if by_quotes else ""
