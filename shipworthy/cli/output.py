"""Printing. What users and agents wrote stays text: neither markup nor a terminal's control codes."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_TABLE_ROWS, _TABLE_CHARACTERS = 5000, 2**20


@cache
def _console() -> "Console":
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    encoding = sys.stdout.encoding
    return _UNPRINTABLE.sub("\ufffd", text).encode(encoding, "replace").decode(encoding)


def say(text: str, style: str | None = None) -> None:
    _console().print(_text(text), style=style, soft_wrap=True)


def say_all(lines: Iterable[tuple[str, str | None]]) -> None:
    """Each line is a text and its style."""
    for text, style in lines:
        say(text, style)


def tell(text: str) -> None:
    """A note beside the command's result, on standard error."""
    print(_text(text), file=sys.stderr)


def table(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    from rich import box
    from rich.table import Column, Table

    if rows:
        shown = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD)
        for row in rows:
            shown.add_row(*map(_text, row))
        _console().print(shown)


def show(record: Mapping[str, Any], as_json: bool, render: Callable[[], None] | None = None) -> None:
    """Prints the record as JSON, or else by `render`, or else a line for each field that has a value."""
    if as_json:
        print(json.dumps(record, indent=2))
    elif render:
        render()
    else:
        for name, value in record.items():
            if value not in (None, []):
                say(f"{name}: {_text(value)}")


def show_all(records: Iterable[Mapping[str, Any]], as_json: bool, *columns: str) -> None:
    """Prints them as they come, so a long list is several tables."""
    if as_json:
        return _show_json_list(records)
    headings, is_empty = [column.partition(".")[0] for column in columns], True
    rows: list[list[str]] = []
    size = 0
    for record in records:
        rows.append([_text(_cell(record, column)) for column in columns])
        size, is_empty = size + sum(map(len, rows[-1])), False
        if size > _TABLE_CHARACTERS or len(rows) == _TABLE_ROWS:
            table(headings, rows)
            rows, size = [], 0
    return say("There are none.") if is_empty else table(headings, rows)


def _show_json_list(records: Iterable[Mapping[str, Any]]) -> None:
    before = "["
    for record in records:
        print(before, json.dumps([record], indent=2)[2:-2], sep="\n", end="")
        before = ","
    print("[]" if before == "[" else "\n]")


def _cell(record: Mapping[str, Any], column: str) -> Any:
    """A column such as `gate.result` shows one field of an object that may be null."""
    name, _, field = column.partition(".")
    return record[name] and record[name][field] if field else record[name]
