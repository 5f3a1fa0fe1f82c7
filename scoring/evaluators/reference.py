"""The `reference` evaluator: the output beside the expected answer, one score for each field."""

import decimal
import re
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from scoring.errors import Config, Malformed, form, subfield
from scoring.evaluators.base import Rule
from scoring.scores import Case, Score
from scoring.text import normalize, plain, shorten
from scoring.values import MISSING, SHOWN_LENGTH, as_decimal, is_number, json_equal, lookup, parse_path, show

MAX_FIELDS = 1_000
WHOLE = "output"
"""The score's name when the expected answer has no fields."""

_NUMERAL = re.compile(r"[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{3})++|\d++)(?:\.\d*+)?|\.\d++)(?:[eE][+-]?\d{1,4})?", re.ASCII)
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)

Setting = TypeVar("Setting")


Mode = Literal["exact", "normalized", "number"]
Tolerance = Annotated[int, Field(ge=0)] | Annotated[float, Field(ge=0)]
_MODE_LABELS = {"normalized": "Ignoring case and spaces", "exact": "Exactly", "number": "As a number"}


class ReferenceConfig(Config):
    fields: Annotated[list[str], Field(min_length=1, max_length=MAX_FIELDS)] | Literal["all"] = Field(
        default="all",
        title="Fields to compare",
        description="Each gives one score. By default, every field of the expected answer.",
        examples=[["city", "price.net"]],
    )
    mode: Annotated[Mode | dict[str, Mode] | None, form(labels=_MODE_LABELS)] = Field(default="exact", title="Match")
    tolerance: Tolerance | dict[str, Tolerance] | None = Field(default=None, description="For numbers.")


class Reference(Rule[ReferenceConfig]):
    """The output beside the expected answer. Each field gives one score."""

    kind, title = "reference", "Right answer"
    compares = True

    def prepare(self) -> None:
        self._fields = None if self.config.fields == "all" else _read_fields(self.config.fields)
        self._modes: dict[str, str] = self._per_path(self.config.mode, "mode")
        tolerances = self._per_path(self.config.tolerance, "tolerance")
        self._tolerances = {path: as_decimal(tolerance) for path, tolerance in tolerances.items()}

    def summary(self) -> str:
        return ", ".join(self._fields or ["Every field of the expected answer"])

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

    def _per_path(self, setting: Any, field: str) -> dict[str, Any]:
        """A setting for each path; one that is given for every field is kept under the empty path."""
        if setting is None:
            return {}
        if not isinstance(setting, dict):
            return {"": setting}
        for path in setting:
            parts = parse_path(path, field)
            if self._fields and not any(_overlap(parts, compared) for compared in self._fields.values()):
                raise Malformed(subfield(field, path), "This path is not compared; add it to fields, or remove it.")
        return setting


def _read_fields(fields: list[str]) -> dict[str, tuple[str, ...]]:
    paths: dict[str, tuple[str, ...]] = {}
    for index, path in enumerate(fields):
        parts = parse_path(path, f"fields.{index}")
        if path in paths:
            raise Malformed(f"fields.{index}", f"{show(path)} is listed twice; remove one.")
        paths[path] = parts
    return paths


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
