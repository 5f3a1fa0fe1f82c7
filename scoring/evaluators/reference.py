"""The `reference` evaluator: the output beside the expected answer, one score for each field."""

import decimal
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from scoring.errors import Malformed, Undecidable, at, form, subfield
from scoring.evaluators.base import NumbersConfig, Rule, no_score
from scoring.patterns import Pattern
from scoring.scores import Case, Score
from scoring.text import normalize, plain, shorten
from scoring.values import (
    MISSING,
    SHOWN_LENGTH,
    as_decimal,
    canonical,
    is_number,
    json_equal,
    lookup,
    parse_path,
    right_answers,
    show,
    unwrapped,
)

MAX_FIELDS = 1_000
# Entries of a list in any order that are not plainly equal are each tried against all others.
MAX_TRIED = 300
WHOLE = "output"
"""The score's name when the expected answer has no fields."""

_NUMERAL = re.compile(r"[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{3})++|\d++)(?:\.\d*+)?|\.\d++)(?:[eE][+-]?\d{1,4})?", re.ASCII)
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
_MODE_LABELS = {"normalized": "Ignoring case and spaces", "exact": "Exactly", "number": "As a number"}
_LIST_LABELS = {"in_order": "In order", "any_order": "In any order", "any_of": "Any one entry is right"}

Path = tuple[str, ...]
Mode = Literal["exact", "normalized", "number"]
Lists = Literal["in_order", "any_order", "any_of"]
Tolerance = Annotated[int, Field(ge=0)] | Annotated[float, Field(ge=0)]


class ReferenceConfig(NumbersConfig):
    fields: Annotated[list[str], Field(min_length=1, max_length=MAX_FIELDS)] | Literal["all"] = Field(
        default="all",
        title="Fields to compare",
        description="Each gives one score. By default, every field of the expected answer.",
        examples=[["city", "price.net"]],
    )
    mode: Annotated[Mode | dict[str, Mode] | None, form(labels=_MODE_LABELS)] = Field(default="exact", title="Match")
    tolerance: Tolerance | dict[str, Tolerance] | None = Field(
        default=None, description="Only when matching as a number."
    )
    relative_tolerance: Tolerance | dict[str, Tolerance] | None = Field(
        default=None, description="For numbers: a share of the expected one, such as 0.01."
    )
    lists: Annotated[Lists | dict[str, Lists], form(labels=_LIST_LABELS)] = "in_order"
    key: str | dict[str, str] | None = Field(
        default=None, title="Match list entries by", description="A field that each entry has, such as sku."
    )
    extract: str | None = Field(
        default=None,
        title="Take the answer from the text by",
        description="A pattern. Its last match counts, or that match's first group.",
        examples=[r"Answer: (.+)"],
    )
    partial: bool = Field(default=False, title="Give partial credit", description="The share of values that are right.")


class _Settings(NamedTuple):
    mode: str = "exact"
    tolerance: float = 0
    relative_tolerance: float = 0
    lists: str = "in_order"
    key: str | None = None


class _Tally(NamedTuple):
    """Of the values under a path: how many are right, how many there are, and the first difference."""

    right: int
    total: int
    fault: tuple[Path, str] | None = None


class Reference(Rule[ReferenceConfig]):
    """The output beside the expected answer. Each field gives one score."""

    kind, title = "reference", "Right answer"
    compares = True

    def prepare(self) -> None:
        self._fields = None if self.config.fields == "all" else _read_fields(self.config.fields)
        given = {name: value for name in _Settings._fields if (value := getattr(self.config, name)) is not None}
        self._everywhere = _Settings(**{name: value for name, value in given.items() if not isinstance(value, dict)})
        by_path = ((name, *each) for name, value in given.items() if isinstance(value, dict) for each in value.items())
        # The longest path has the last word.
        self._by_path = sorted((self._setting(*each) for each in by_path), key=lambda setting: len(setting[0]))
        with at("extract"):
            self._extract = None if self.config.extract is None else Pattern(self.config.extract)
        if self.config.threshold is not None and not self.config.partial:
            raise Malformed("threshold", "A threshold needs `partial: true`, which gives each score a value.")

    def refuse_ignored(self) -> None:
        for name in ("tolerance", "relative_tolerance"):
            given = getattr(self.config, name)
            for path, amount in given.items() if isinstance(given, dict) else [("", given)]:
                if amount and not self._has_mode_number(parse_path(path, name) if path else ()):
                    cure = "Match as a number (the mode `number`), or leave the tolerance out."
                    raise Malformed(subfield(name, path), f"It counts only where numbers are matched. {cure}")
        if self.config.key and self.config.lists == "any_of":
            raise Malformed("key", "Where any one entry is right, no entries are matched. Leave this out.")

    def _has_mode_number(self, path: Path) -> bool:
        """Whether it holds at this path, or anywhere under it."""
        under = (value for parts, name, value in self._by_path if name == "mode" and _overlap(parts, path))
        return "number" in (self._settings_at(path).mode, *under)

    def _setting(self, name: str, path: str, value: Any) -> tuple[Path, str, Any]:
        parts = parse_path(path, name)
        if self._fields and not any(_overlap(parts, compared) for compared in self._fields.values()):
            raise Malformed(subfield(name, path), "This path is not compared; add it to fields, or remove it.")
        return parts, name, value

    def _settings_at(self, path: Path) -> _Settings:
        """A path's settings hold for all that lies under it."""
        if not self._by_path:
            return self._everywhere
        parts = tuple(".".join(path).split("."))
        found = {
            name: value for under, name, value in self._by_path if len(under) <= len(parts) and _overlap(under, parts)
        }
        return self._everywhere._replace(**found)

    def summary(self) -> str:
        return ", ".join(self._fields or ["Every field of the expected answer"])

    def score_names(self, expected: Any) -> list[str]:
        if expected is None:
            return []
        if self._fields is not None:
            return list(self._fields)
        return list(expected) if _has_fields(expected) else [WHOLE]

    def score(self, case: Case) -> list[Score]:
        names = self.score_names(case.expected)
        try:
            actual = case.compared
            if self._extract and isinstance(actual, str):
                actual = MISSING if (found := self._extract.last_in(actual)) is None else found
            return [self._score_field(name, case.expected, actual) for name in names]
        except Undecidable as problem:
            return [no_score(name, str(problem)) for name in names]
        except RecursionError:
            return [no_score(name, "The values are nested too deeply to compare.") for name in names]

    def _score_field(self, name: str, expected: Any, actual: Any) -> Score:
        is_whole = name == WHOLE and not _has_fields(expected)
        parts = () if is_whole else (name,) if self._fields is None else self._fields[name]
        # Up to a `*`, the path leads to one value. From there on, it says what to compare in each entry.
        star = parts.index("*") if self._fields and "*" in parts else len(parts)
        expected, actual = lookup(expected, parts[:star]), lookup(actual, parts[:star])
        path = (WHOLE,) if is_whole else parts[:star]
        right, total, fault = (
            (0, 0, None) if expected is MISSING else self._compare(path, parts[star:], expected, actual)
        )
        if not total:
            return Score(name, None, "The expected answer has no such field.")
        if fault is None:
            reason = _beside(expected, actual, self._settings_at(path))
        else:
            reason = fault[1] if fault[0] == path else f"{shorten('.'.join(fault[0]), SHOWN_LENGTH)}: {fault[1]}"
        if not self.config.partial:
            return Score(name, fault is None, reason)
        return Score(name, None, f"{right} of {total} values are right. {reason}", value=right / total)

    def _compare(self, path: Path, rest: Path, expected: Any, actual: Any) -> _Tally:
        """`rest` narrows what is compared under `path`."""
        settings = self._settings_at(path)
        answers = right_answers(expected)
        if settings.lists == "any_of" and isinstance(expected, list) and expected:
            answers = expected
        if answers[0] is not expected:
            best = max((self._compare(path, rest, each, actual) for each in answers), key=_share)
            return best._replace(fault=best.fault and (path, f"expected any of {show(answers)}, got {show(actual)}"))
        if isinstance(expected, dict | list) and (expected or rest):
            return self._compare_parts(path, rest, expected, unwrapped(actual), settings)
        if rest:
            return _Tally(0, 0)
        if _same(expected, unwrapped(actual) if isinstance(expected, dict | list) else actual, settings):
            return _Tally(1, 1)
        return _Tally(0, 1, (path, _beside(expected, actual, settings) + _advice(expected, actual)))

    def _compare_parts(self, path: Path, rest: Path, expected: Any, actual: Any, settings: _Settings) -> _Tally:
        given = actual if type(actual) is type(expected) else type(expected)()
        pairs = list(self._pairs(path, rest, expected, given, settings))
        tallies = [
            _Tally(0, _size(got, rest[1:]), ((*path, key), f"expected nothing, got {show(got)}"))
            if wanted is MISSING
            else self._compare((*path, key), rest[1:], wanted, got)
            for key, wanted, got in pairs
        ]
        fault = next((each.fault for each in tallies if each.fault), None)
        in_place = isinstance(expected, dict) or (settings.lists, settings.key) == ("in_order", None)
        if fault and (given is not actual or (in_place and not rest and any(MISSING in pair for pair in pairs))):
            fault = path, _beside(expected, actual, settings)
        return _Tally(sum(each.right for each in tallies), sum(each.total for each in tallies), fault)

    def _pairs(
        self, path: Path, rest: Path, expected: Any, actual: Any, settings: _Settings
    ) -> Iterator[tuple[str, Any, Any]]:
        """Each part's name, with what was expected there and what was given. Either may be MISSING."""
        if rest and rest[0] != "*":
            if (wanted := lookup(expected, rest[:1])) is not MISSING:
                yield rest[0], wanted, lookup(actual, rest[:1])
        elif isinstance(expected, dict):
            yield from ((key, expected.get(key, MISSING), actual.get(key, MISSING)) for key in expected | actual)
        else:
            matched = self._matches(path, rest[1:], expected, actual, settings)
            yield from (
                (str(index), each, actual[matched[index]] if index in matched else MISSING)
                for index, each in enumerate(expected)
            )
            taken = set(matched.values())
            yield from ((str(index), MISSING, each) for index, each in enumerate(actual) if index not in taken)

    def _matches(
        self, path: Path, rest: Path, expected: list[Any], actual: list[Any], settings: _Settings
    ) -> dict[int, int]:
        """For entries of the expected list, the place of the entry that each is compared with."""
        keyed = settings.key is not None and all(isinstance(each, dict) for each in expected)
        if not keyed and settings.lists != "any_order":
            return {index: index for index in range(min(len(expected), len(actual)))}
        key = tuple(settings.key.split(".")) if keyed and settings.key else ()
        places: dict[str, list[int]] = {}
        for place in reversed(range(len(actual))):
            places.setdefault(_identity(lookup(actual[place], key), settings), []).append(place)
        found = ((index, places.get(_identity(lookup(each, key), settings))) for index, each in enumerate(expected))
        matched = {index: left.pop() for index, left in found if left}
        if not keyed:
            unmatched = [index for index in range(len(expected)) if index not in matched]
            matched |= self._best_fits(
                path,
                rest,
                {index: expected[index] for index in unmatched},
                {index: actual[index] for left in places.values() for index in left},
            )
        return matched

    def _best_fits(self, path: Path, rest: Path, expected: dict[int, Any], actual: dict[int, Any]) -> dict[int, int]:
        if len(expected) * len(actual) > MAX_TRIED**2:
            raise Undecidable(f"Over {MAX_TRIED} entries differ, which is too many to match; give a `key`.")
        fits = [
            (-_share(self._compare((*path, str(index)), rest, wanted, got)), index, place)
            for index, wanted in expected.items()
            for place, got in actual.items()
        ]
        matched: dict[int, int] = {}
        taken: set[int] = set()
        for _, index, place in sorted(fits):
            if index not in matched and place not in taken:
                matched[index] = place
                taken.add(place)
        return matched


def _read_fields(fields: list[str]) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for index, path in enumerate(fields):
        parts = parse_path(path, f"fields.{index}")
        if path in paths:
            raise Malformed(f"fields.{index}", f"{show(path)} is listed twice; remove one.")
        paths[path] = parts
    return paths


def _has_fields(expected: Any) -> bool:
    return isinstance(expected, dict) and right_answers(expected)[0] is expected


def _overlap(one: Path, other: Path) -> bool:
    return all(a == b or "*" in (a, b) for a, b in zip(one, other, strict=False))


def _share(tally: _Tally) -> float:
    return tally.right / tally.total if tally.total else 0


def _size(value: Any, rest: Path) -> int:
    """How many values an entry that nobody asked for counts as."""
    if rest or not isinstance(value, dict | list):
        return 1
    return sum(_size(each, ()) for each in (value.values() if isinstance(value, dict) else value)) or 1


def _identity(value: Any, settings: _Settings) -> str:
    if value is MISSING:
        return ""
    return canonical(normalize(value) if settings.mode == "normalized" and isinstance(value, str) else value)


def _margin(expected: Decimal, settings: _Settings) -> Decimal:
    return max(as_decimal(settings.tolerance), _EXACT.multiply(as_decimal(settings.relative_tolerance), abs(expected)))


def _same(expected: Any, actual: Any, settings: _Settings) -> bool:
    if settings.mode == "normalized" and isinstance(expected, str) and isinstance(actual, str):
        return normalize(expected) == normalize(actual)
    if settings.mode == "number" and (wanted := _number(expected)) is not None and (got := _number(actual)) is not None:
        return _EXACT.subtract(wanted, got).copy_abs() <= _margin(wanted, settings)
    return json_equal(expected, actual)


def _number(value: Any) -> Decimal | None:
    if is_number(value):
        number = as_decimal(value)
        return number if number.is_finite() else None
    if isinstance(value, str) and _NUMERAL.fullmatch(numeral := plain(value).strip()):
        return Decimal(numeral.replace(",", ""))
    return None


def _beside(expected: Any, actual: Any, settings: _Settings) -> str:
    margin = _margin(_number(expected) or Decimal(0), settings) if settings.mode == "number" else 0
    return f"expected {show(expected)}{f' ± {margin}' if margin else ''}, got {show(actual)}"


def _advice(expected: Any, actual: Any) -> str:
    """A spreadsheet's cells are text, so a right answer can fail by its quotes alone."""
    if isinstance(expected, dict | list):
        return ""
    by_quotes = is_number(expected) != is_number(actual) and _same(expected, actual, _Settings("number"))
    return " (one is text; the mode `number` takes them as equal)" if by_quotes else ""
