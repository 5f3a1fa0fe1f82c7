"""The `assertion` evaluator: rules on the output, one score for each."""

import re
from collections.abc import Callable
from typing import Any

from scoring.config import read_choice, read_named, read_object, read_text
from scoring.errors import Malformed, Undecidable
from scoring.patterns import Pattern
from scoring.scores import Case, Score
from scoring.text import normalize, plain
from scoring.values import MISSING, json_equal, lookup, parse_output_path, refuse_deep, show

MAX_CHECKS = 50
MAX_TEXT_LENGTH = 100_000
OPS = ("exists", "equals", "matches", "schema", "contains", "not_contains", "max_words")
_CHARACTER_CODE = re.compile(r"\\[uUxN]|\\[pP]\{(?i:ascii)\}|\[:ascii:\]")

Check = Callable[[Case], Score]
Test = Callable[[Any], bool]


class Assertion:
    def __init__(self, config: Any) -> None:
        settings = read_object(config, "", ("checks",))
        entries = read_named(settings.get("checks"), "checks", MAX_CHECKS, ("op", "path", "value"))
        self._checks: dict[str, Check] = {}
        for index, (name, entry) in enumerate(entries.items()):
            try:
                self._checks[name] = _build_check(name, entry)
            except Malformed as error:
                raise error.under(f"checks.{index}") from None

    def score_names(self, expected: Any) -> list[str]:
        return list(self._checks)

    def score(self, case: Case) -> list[Score]:
        return [_run(name, check, case) for name, check in self._checks.items()]


def _run(name: str, check: Check, case: Case) -> Score:
    try:
        return check(case)
    except Undecidable as error:
        return Score(name, None, str(error), broke=True)
    except RecursionError:
        return Score(name, None, "The output is nested too deeply to check.", broke=True)


def _build_check(name: str, entry: dict[str, Any]) -> Check:
    op = read_choice(entry.get("op"), "op", OPS)
    for key in {"schema": ("path", "value"), "exists": ("value",)}.get(op, ()):
        if entry.get(key) is not None:
            raise Malformed(key, f"The op {op} takes no {key}; remove it.")
    if op == "schema":
        return lambda case: _fit_schema(name, case)
    if op != "exists" and "value" not in entry:
        raise Malformed("value", f"The op {op} needs a value.")

    path = "output" if entry.get("path") is None else entry["path"]
    parts = parse_output_path(path, "path")
    try:
        wanted, test = _build_test(op, entry.get("value"))
    except Malformed as error:
        raise error.under("value") from None
    describe = _show_word_count if op == "max_words" else show

    def check(case: Case) -> Score:
        actual = lookup(case.output, parts)
        return Score(name, test(actual), f"{path}: expected {wanted}, got {describe(actual)}")

    return check


def _build_test(op: str, value: Any) -> tuple[str, Test]:
    """What the op expects, in words and as a test."""
    if op == "exists":
        return "a value", lambda actual: actual is not MISSING and actual is not None
    if op == "equals":
        refuse_deep(value)
        return show(value), lambda actual: json_equal(value, actual)
    wanted, test = _build_text_test(op, value)
    # Where there is no text, not even "does not contain" or "at most" has been shown.
    return wanted, lambda actual: isinstance(actual, str) and test(actual)


def _build_text_test(op: str, value: Any) -> tuple[str, Test]:
    if op == "max_words":
        if type(value) is not int or value < 0:
            raise Malformed("", f"Give a whole number of words, 0 or more, not {show(value)}.")
        return f"text of at most {value} words", lambda text: len(text.split()) <= value
    if op == "matches":
        if not isinstance(value, str):
            raise Malformed("", f"Give a regular expression as text, not {show(value)}.")
        return f"text matching {show(value)}", _matcher(value)
    needle = normalize(read_text(value, "", MAX_TEXT_LENGTH))
    if op == "contains":
        return f"text containing {show(value)}", lambda text: needle in normalize(text)
    return f"text without {show(value)}", lambda text: needle not in normalize(text)


def _matcher(source: str) -> Test:
    """The pattern reads plain text, unless it is about typography: it spells such a mark out, or goes by codes."""
    pattern = Pattern(source)
    if _CHARACTER_CODE.search(source):
        return pattern.matches
    return lambda text: pattern.matches(plain(text, keep=source))


def _show_word_count(actual: Any) -> str:
    return f"{len(actual.split())}: {show(actual)}" if isinstance(actual, str) else show(actual)


def _fit_schema(name: str, case: Case) -> Score:
    if case.output_schema is None:
        return Score(name, None, "The capability declares no output schema.")
    if problems := case.output_schema.problems(case.output):
        return Score(name, False, f"The output does not fit its schema. {' '.join(problems)}")
    return Score(name, True, "The output fits its schema.")
