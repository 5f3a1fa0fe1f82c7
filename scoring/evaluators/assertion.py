"""The `assertion` evaluator: rules on the output, one score for each."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from scoring.errors import Config, Malformed, Undecidable, at, form
from scoring.evaluators.base import NamedEntry, Rule, require_distinct
from scoring.mapping import CASE_ROOTS
from scoring.patterns import Pattern
from scoring.scores import Case, Score
from scoring.templates import Template, Text, Values, in_check, in_pattern, is_one_placeholder, meaning
from scoring.text import normalize, plain
from scoring.values import MISSING, json_equal, lookup, parse_output_path, show

MAX_CHECKS = 50
MAX_TEXT_LENGTH = 100_000
_CHARACTER_CODE = re.compile(r"\\[uUxN]|\\[pP]\{(?i:ascii)\}|\[:ascii:\]")

Check = Callable[[Case], Score]
Test = Callable[[Any], bool]


_Path = Annotated[str | None, Field(title="Path", examples=["output"])]
_OP_LABELS = {
    "contains": "contains",
    "not_contains": "doesn’t contain",
    "matches": "matches a pattern",
    "exists": "is present",
    "equals": "equals",
    "max_words": "is at most N words",
    "schema": "fits the output schema",
}


class TextCheck(NamedEntry):
    op: Literal["contains", "not_contains", "matches"]
    path: _Path = None
    value: Annotated[str, Field(title="Text"), form(widget="text")]


class ExistsCheck(NamedEntry):
    op: Literal["exists"]
    path: _Path = None
    value: SkipJsonSchema[None] = None


class EqualsCheck(NamedEntry):
    op: Literal["equals"]
    path: _Path = None
    value: Annotated[Any, Field(title="Value"), form(widget="loose", empty="null")]


class WordsCheck(NamedEntry):
    op: Literal["max_words"]
    path: _Path = None
    value: Annotated[int | str, Field(title="Words", description="A count, or a placeholder."), form(widget="loose")]


class SchemaCheck(NamedEntry):
    op: Literal["schema"]
    path: SkipJsonSchema[None] = None
    value: SkipJsonSchema[None] = None


AnyCheck = Annotated[TextCheck | ExistsCheck | EqualsCheck | WordsCheck | SchemaCheck, Field(discriminator="op")]


class AssertionConfig(Config):
    checks: Annotated[list[AnyCheck], form(add="Add a rule", choice="Rule", labels=_OP_LABELS, placeholders=True)] = (
        Field(min_length=1, max_length=MAX_CHECKS)
    )


class Assertion(Rule[AssertionConfig]):
    """Rules on the output, such as that it contains some text. Each gives one score."""

    kind, title = "assertion", "Rules"

    def prepare(self) -> None:
        require_distinct(self.config.checks, "checks")
        self._checks: dict[str, Check] = {}
        for index, entry in enumerate(self.config.checks):
            with at(f"checks.{index}"):
                self._checks[entry.name] = _build_check(entry)

    def score_names(self, expected: Any) -> list[str]:
        return list(self._checks)

    def hashed(self) -> Any:
        checks = self.written["checks"]
        return {
            "checks": [each | {key: meaning(each[key]) for key in each.keys() & {"path", "value"}} for each in checks]
        }

    def score(self, case: Case) -> list[Score]:
        return [_run(name, check, case) for name, check in self._checks.items()]


def _run(name: str, check: Check, case: Case) -> Score:
    try:
        return check(case)
    except Undecidable as error:
        return Score(name, None, str(error), broke=True)
    except Malformed as error:
        return Score(name, None, f"The check cannot be filled in for this item. {error.message}", broke=True)
    except RecursionError:
        return Score(name, None, "The output is nested too deeply to check.", broke=True)


def _build_check(entry: AnyCheck) -> Check:
    if entry.op == "schema":
        return lambda case: _fit_schema(entry.name, case)
    return _build_from_templates(entry.name, entry.op, "output" if entry.path is None else entry.path, entry.value)


def _build_from_templates(name: str, op: str, path: str, value: Any) -> Check:
    """A check with placeholders is built for each item, and once here with samples, to refuse a faulty one."""
    with at("path"):
        where = Text(path, CASE_ROOTS, in_check)
    with at("value"):
        wanted = _value_template(op, value)
    sample = 0 if op == "max_words" and is_one_placeholder(value) else wanted.sample()
    check = _build_rule(name, op, where.sample(), sample)
    if not where.paths and not wanted.paths:
        return check

    def filled(values: Values) -> Any:
        found = wanted.fill(values)
        # A spreadsheet's cells are text.
        return int(found) if op == "max_words" and re.fullmatch("[0-9]{1,9}", str(found)) else found

    return lambda case: _build_rule(name, op, where.fill(case.values), filled(case.values))(case)


def _value_template(op: str, value: Any) -> Text | Template:
    if not isinstance(value, str) or op in ("equals", "max_words"):
        return Template(value, CASE_ROOTS)
    if op != "matches":
        return Text(value, CASE_ROOTS, in_check)
    if _CHARACTER_CODE.search(value):
        return Text(value, CASE_ROOTS, in_pattern)
    return Text(value, CASE_ROOTS, lambda found: in_pattern(plain(in_check(found), keep=value)))


def _build_rule(name: str, op: str, path: Any, value: Any) -> Check:
    parts = parse_output_path(path, "path")
    with at("value"):
        wanted, test = _build_test(op, value)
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
        return f"text matching {show(value)}", _matcher(value)
    if not value.strip() or len(value) > MAX_TEXT_LENGTH:
        raise Malformed("", f"Give text of 1 to {MAX_TEXT_LENGTH:,} characters, not {show(value)}.")
    needle = normalize(value)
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
