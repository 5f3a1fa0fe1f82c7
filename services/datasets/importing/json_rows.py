"""Rows from JSON Lines, from a JSON array, or from an API reply that wraps one. None is held in memory whole."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TextIO

from models import jsontext
from services.core.errors import Invalid
from services.datasets.importing import problems
from services.datasets.importing.json_shapes import table_rows
from services.datasets.importing.problems import Notes, bad_line

JsonRows = Iterator[tuple[int, Any]]

WRAPPERS = {"data", "items", "examples", "rows", "events", "cases", "tests", "samples"}
_CHUNK = 256 * 1024
_SPACE = re.compile(r"[ \t\r\n]*")
_TEXT_OR_NAN = re.compile(r'("(?:[^"\\]|\\.)*+")|(?<!-)\bNaN\b')
# Only finds where a value ends, so it leaves numbers unconverted.
_FINDER = json.JSONDecoder(parse_int=str, parse_float=str)


def read_json(text: TextIO, *, by_line: bool, is_field: Callable[[str], bool], notes: Notes) -> JsonRows:
    """`is_field` tells a row's own keys, so that a row with a `data` list is not taken for a wrapper."""
    wrapper = None
    with suppress(Invalid):  # The reading below reports it, and knows the line better.
        scanner = _Scanner(text)
        found = _find_wrapper(scanner, is_field, depth=2)
        wrapper = None if scanner.peek() else found
    scanner = _Scanner(text)
    if wrapper is not None:
        return _wrapped_rows(scanner, wrapper, notes)
    if by_line and scanner.peek() != "[":
        return _line_rows(text)
    return _top_level_rows(scanner, notes)


def _line_rows(text: TextIO) -> JsonRows:
    text.seek(0)
    for line, source in enumerate(iter(lambda: text.readline(problems.MAX_ROW_CHARACTERS + 1), ""), 1):
        if len(source) > problems.MAX_ROW_CHARACTERS:
            raise problems.row_too_long(line)
        if not source.isspace():
            yield line, _parse(source, line)


def _top_level_rows(scanner: "_Scanner", notes: Notes) -> JsonRows:
    if scanner.peek() == "{":
        line, source = scanner.value()
        first = _parse(source, line)
        rows = None if scanner.peek() else table_rows(first)
        if rows is not None:
            notes.add("The file was read as one table, with an item for each of its rows")
        yield from [(line, first)] if rows is None else enumerate(rows, 1)
    while start := scanner.peek():
        for line, source in scanner.elements() if start == "[" else [scanner.value()]:
            yield line, _parse(source, line)


def _wrapped_rows(scanner: "_Scanner", wrapper: list[str], notes: Notes) -> JsonRows:
    has_index = False
    for key in scanner.keys():  # noqa: SIM118
        if [key] == wrapper:
            for line, source in scanner.elements():
                row = _parse(source, line)
                if has_index and isinstance(row, dict):
                    row.pop("index", None)
                yield line, row
        elif key == wrapper[0]:
            yield from _wrapped_rows(scanner, wrapper[1:], notes)
        elif key == "schema" and scanner.peek() == "{":  # In its `table` layout, pandas numbers the rows.
            has_index = "pandas_version" in scanner.value()[1]
        elif key == "meta" and scanner.peek() == "{":
            line, source = scanner.value()
            if type(pages := _parse(source, line).get("totalPages")) is int and pages > 1:
                notes.add(f"This is one page of {pages} from an API; import the other pages too")
        else:
            scanner.skip()


def _find_wrapper(scanner: "_Scanner", is_field: Callable[[str], bool], depth: int) -> list[str] | None:
    """The keys that lead to the rows, in an object such as `{"data": [...]}` or `{"data": {"examples": [...]}}`."""
    if scanner.peek() != "{":
        return None
    found = []
    for key in scanner.keys():  # noqa: SIM118
        if is_field(key) or key == "columns":  # With `columns`, the rows are pandas' lists of values.
            return None
        if key == "data" and scanner.peek() == "{" and depth > 1:
            if (inner := _find_wrapper(scanner, is_field, depth - 1)) is None:
                return None
            found.append([key, *inner])
            continue
        if key in WRAPPERS and scanner.peek() == "[":
            found.append([key])
        scanner.skip()
    return found[0] if len(found) == 1 else None


def _parse(source: str, line: int) -> Any:
    try:
        return jsontext.loads(source)
    except ValueError as error:
        reason = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else str(error)
    # Python and pandas write NaN for a missing value. An item cannot do without its input.
    with suppress(ValueError):
        row = jsontext.loads(_TEXT_OR_NAN.sub(lambda match: match[1] or "null", source))
        if isinstance(row, dict) and row.get("input", "") is not None:
            return row
    raise _not_json(line, reason)


def _not_json(line: int, reason: str) -> Exception:
    return bad_line(line, f"this is not valid JSON ({reason.rstrip('.')}); correct it and import again.")


class _Scanner:
    """Walks the outer brackets of a document through a sliding window, and cuts out the values inside them."""

    def __init__(self, text: TextIO) -> None:
        text.seek(0)
        self._text = text
        self._window = ""
        self._at = 0
        self._line = 1

    def peek(self) -> str:
        """The next character that is not white space; nothing at the end of the file."""
        while True:
            space = _SPACE.match(self._window, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._window) or not self._read_more():
                return self._window[self._at : self._at + 1]

    def value(self) -> tuple[int, str]:
        """The next value's line and source."""
        self.peek()
        while (end := self._end_of_value()) is None:
            pass
        found = self._line, self._window[self._at : end]
        self._advance(end)
        return found

    def elements(self) -> Iterator[tuple[int, str]]:
        for _ in self._entries("[", "]"):
            yield self.value()

    def keys(self) -> Iterator[str]:
        """An object's keys. The caller consumes each one's value."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                raise _not_json(self._line, "expected a key in double quotes")
            line, source = self.value()
            self._expect(":")
            yield _parse(source, line)

    def skip(self) -> None:
        if self.peek() == "[":
            for _ in self.elements():
                pass
        else:
            self.value()

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                line = self._line
                self._expect(",")
                if self.peek() == closing:
                    raise _not_json(line, "a comma follows the last entry")
                yield
        self._expect(closing, f"',' or '{closing}'")

    def _expect(self, character: str, described: str | None = None) -> None:
        line, found = self._line, self.peek()
        if found != character:
            raise _not_json(line, f"expected {described or repr(character)}" if found else "the file is cut short")
        self._at += 1

    def _end_of_value(self) -> int | None:
        """None if the window had to grow, because its edge may have cut the value."""
        try:
            end = _FINDER.raw_decode(self._window, self._at)[1]
        except RecursionError:
            raise _not_json(self._line, "nested too deeply") from None
        except json.JSONDecodeError as error:
            cut = self._near_edge(error.pos) or error.msg.startswith("Unterminated")
            if cut and self._read_more():
                return None
            raise _not_json(self._line + self._window.count("\n", self._at, error.pos), error.msg) from None
        return None if self._near_edge(end) and self._read_more() else end

    def _near_edge(self, position: int) -> bool:
        # A cut word, number or escape is reported at its start, a few characters before the edge.
        return position > len(self._window) - 16

    def _advance(self, to: int) -> None:
        self._line += self._window.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        pending = len(self._window) - self._at
        if pending > problems.MAX_ROW_CHARACTERS:
            raise problems.row_too_long(self._line)
        more = self._text.read(max(_CHUNK, pending))
        if more:
            self._window, self._at = self._window[self._at :] + more, 0
        return bool(more)
