"""Rows from CSV, TSV or pasted text, and any sheet's rows as a table under its header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from typing import NamedTuple, TextIO

from services.core.errors import Invalid
from services.datasets.importing import columns, problems
from services.datasets.importing.problems import Notes, bad_line, quoted

SAMPLE_ROWS = 30
IsHeading = Callable[[str], bool]
_TOTALS = {
    "total",
    "totals",
    "grand total",
    "total général",
    "sum",
    "summe",
    "gesamt",
    "totale",
    "toplam",
    "итого",
    "合计",
}
_FIGURE = re.compile(r"[\W\d]*\d[\W\d]*")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Up to the last cell that holds something; 0 for a blank row."""
        width = len(self.cells)
        while width and not self.cells[width - 1].strip():
            width -= 1
        return width


@dataclass(slots=True)
class Sheets:
    """A workbook's sheets and the one that is read, filled in as soon as they are known."""

    chosen: str | None
    titles: list[str] = field(default_factory=list)


def count_headings(row: Row, is_heading: IsHeading) -> int:
    return sum(is_heading(cell.strip()) for cell in row.cells if 0 < len(cell) < 200)


def find_header(rows: list[Row], is_heading: IsHeading) -> int:
    """The header's position among a sheet's first rows that are not blank."""
    headings = [count_headings(row, is_heading) for row in rows]
    for at, row in enumerate(rows):
        if row.width > 1 and headings[at] and _could_be_title(rows[:at], row, headings[at]):
            return at
        if row.width > 1 and headings[at]:
            break
    if headings[0]:
        return 0
    # No name is familiar, so only the layout can tell.
    for at, row in enumerate(rows[1:-1], 1):
        if _is_under_title(rows[:at], row, rows[at + 1 :]):
            return at
    return 0


def _is_under_title(above: list[Row], row: Row, below: list[Row]) -> bool:
    widest = max(earlier.width for earlier in above)
    if widest < row.width:
        is_as_wide = all(len(later.cells) >= row.width for later in below)
        return _follows_gap(above, row) or (is_as_wide and (widest == 1 or _has_only_names(row)))
    if len(above) > 2 or not _has_only_names(row):
        return False
    if widest == 1:
        is_familiar = columns.bare(row.cells[0]) in columns.QUESTION | columns.INPUT
        has_more_gaps = any(_follows_gap([earlier], later) for earlier, later in pairwise([row, *below]))
        return is_familiar or (_follows_gap(above, row) and not has_more_gaps)
    # A title as wide as the table, such as a name beside a date.
    return widest == row.width and not any(map(_has_only_names, [*above, *below]))


def _has_only_names(row: Row) -> bool:
    """Whether each cell could name a column: a few words, without figures or a sentence's punctuation."""
    return all(len(cell) <= 40 and not re.search(r"[\d?!,;\n]|\.$", cell) for cell in row.cells)


def _could_be_title(above: list[Row], header: Row, headings: int) -> bool:
    if all(_filled(row) < _filled(header) for row in above):
        return True
    return headings > 1 and _follows_gap(above, header)


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _follows_gap(above: list[Row], row: Row) -> bool:
    previous = above[-1]
    return row.line > previous.line + 1 + sum(cell.count("\n") for cell in previous.cells)


csv.field_size_limit(problems.MAX_ROW_CHARACTERS)


def read_delimited(text: TextIO, separators: str, is_heading: IsHeading) -> tuple[str, Iterator[Row]]:
    """The one of `separators` that fits best, or the first in a tie, and the rows that are not blank."""
    text.seek(0)
    first_line = text.readline(100)
    if first_line.startswith("```"):
        raise bad_line(1, "the table is inside a code fence; remove the lines of ``` around it.")
    hint = _EXCEL_HINT.fullmatch(first_line)
    if hint:
        return hint[1], islice(_rows(text, hint[1]), 1, None)
    samples = {separator: _sample(text, separator) for separator in separators}
    separator = max(samples, key=lambda candidate: _fit(samples[candidate], is_heading))
    sample = samples[separator]
    later_names = sample[find_header(sample, is_heading)].cells[1:] if sample else []
    # Spaces after the separators are layout if the header has them too; otherwise they are part of the text.
    spaced = any(later_names) and all(name.startswith(" ") for name in later_names if name)
    return separator, _rows(text, separator, spaced=spaced)


def _sample(text: TextIO, separator: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(Invalid):  # A wrong separator trips over quotes. With the right one, the full reading reports it.
        rows.extend(islice(_rows(text, separator), SAMPLE_ROWS))
    return rows


def _fit(sample: list[Row], is_heading: IsHeading) -> tuple[bool, int, float, int]:
    """How much the rows look like a table, when cut at one separator."""
    if not sample:
        return False, 0, 0, 0
    header, *body = sample[find_header(sample, is_heading) :]
    even = sum(len(row.cells) == len(header.cells) for row in body) / SAMPLE_ROWS
    return header.width > 1, count_headings(header, is_heading), even, header.width


def _rows(text: TextIO, separator: str, *, spaced: bool = False) -> Iterator[Row]:
    lines = _Lines(text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    while True:
        line = lines.start_row()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            if separator != "\t" or lines.number != line:
                problem = 'a quoted cell is not closed properly; end it with a quote, and write "" for a quote in it.'
                raise bad_line(line, problem) from None
            # Tab-separated text is often written with no quoting at all: "Hello," she said.
            cells = lines.last.rstrip("\r\n").split("\t")
        if len(cells) > problems.MAX_COLUMNS:
            cells = cells[: Row(line, cells).width]
        if any(map(str.strip, cells)):
            yield Row(line, cells)


class _Lines:
    """Feeds the CSV parser, counting lines and holding each row to the size limit."""

    def __init__(self, text: TextIO) -> None:
        text.seek(0)
        self._text = text
        self._row_line = self._row_size = self.number = 0
        self.last = ""

    def start_row(self) -> int:
        self._row_line, self._row_size = self.number + 1, 0
        return self._row_line

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        source = self._text.readline(problems.MAX_ROW_CHARACTERS + 1)
        if not source:
            raise StopIteration
        self.last = source
        self.number += 1
        self._row_size += len(source)
        if self._row_size > problems.MAX_ROW_CHARACTERS:
            raise problems.row_too_long(self._row_line)
        return source


@dataclass(frozen=True, slots=True)
class Table:
    names: list[str]
    rows: Iterator[Row]


def split_header(top: list[Row], is_heading: IsHeading, line: int | None, notes: Notes) -> tuple[Row, list[Row]]:
    """The header among a sheet's first rows, and those below it. `line` is where the user says that it is."""
    at = find_header(top, is_heading) if line is None else next((n for n, r in enumerate(top) if r.line == line), None)
    if at is None:
        problem = f"line {line} is blank, or is not among the sheet's first {SAMPLE_ROWS} rows; choose another."
        raise Invalid(problem, "header_row")
    if at:
        notes.add(f"Line {top[at].line} was taken as the header, and the lines above it were left out")
    return top[at], top[at + 1 :]


def read_table(
    header: Row | None, top: list[Row], rest: Iterator[Row], is_heading: IsHeading, strays: Notes | None
) -> Table:
    """The rows of `top` and then the `rest`. A column without a name is called `column N`.

    In text, a cell under no name is refused, as it may come of a separator in an unquoted cell. A workbook's is only
    a remark beside the table, so it is left out and noted in `strays`.
    """
    names = [name.strip() for name in header.cells[: header.width]] if header else [""] * max(row.width for row in top)
    line = (header or top[0]).line
    if len(names) > problems.MAX_COLUMNS:
        raise bad_line(line, f"there are more than {problems.MAX_COLUMNS:,} columns; remove some.")

    # The blank columns that people leave beside and within a table, and the row numbers that pandas writes.
    unused = [at for at, name in enumerate(names) if header and not name and not is_heading(_numbered(at))]
    index = 0 if unused[:1] == [0] and all(row.cells[0].strip().isdigit() for row in top) else None
    kept = {at: name or _numbered(at) for at, name in enumerate(names) if at not in unused}
    for name, count in Counter(kept.values()).items():
        if count > 1:
            advice = "rename all but one, or set `header: false` (--no-header) if this row is a case"
            raise bad_line(line, f"{count} columns are called {quoted(name)}; {advice}.", name)
    must_be_blank = [at for at in unused if at != index]
    return Table(list(kept.values()), _even_rows(chain(top, rest), len(names), list(kept), must_be_blank, strays))


def _numbered(position: int) -> str:
    return f"column {position + 1}"


def _even_rows(
    rows: Iterator[Row], width: int, kept: list[int], must_be_blank: list[int], strays: Notes | None
) -> Iterator[Row]:
    for row in rows:
        cells = row.cells + [""] * (width - len(row.cells))
        for at in chain(must_be_blank, range(width, len(cells))):
            if not cells[at].strip():
                continue
            if strays is None:
                problem = f"{quoted(cells[at])} is in column {at + 1}, which has no name in the header"
                raise bad_line(row.line, f"{problem}; name the column, or put quotes around a cell with a separator.")
            strays.add(f"Column {at + 1} has no name in the header, so what it holds was left out", row.line)
        named = [cells[at] for at in kept]
        if strays is None or any(map(str.strip, named)):
            yield Row(row.line, named)


def is_total(row: Row) -> bool:
    """A word for "total" in the first cell that holds anything, and only figures beside it."""
    label, *figures = [cell.strip() for cell in row.cells if cell.strip()] or [""]
    return label.casefold().rstrip(": ") in _TOTALS and bool(figures) and all(map(_FIGURE.fullmatch, figures))
