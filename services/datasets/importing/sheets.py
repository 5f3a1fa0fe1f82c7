"""Rows from CSV, TSV or pasted text, and any sheet's rows as a table under its header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, TextIO

from services.core.errors import Invalid
from services.datasets.importing import problems
from services.datasets.importing.problems import Notes, bad_line, quoted

SAMPLE_ROWS = 30
IsHeading = Callable[[str], bool]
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
        above = max(earlier.width for earlier in rows[:at])
        is_lone_title = above == 1 and all(len(later.cells) >= row.width for later in rows[at:])
        if above < row.width and (is_lone_title or _follows_gap(rows[:at], row)):
            return at
    return 0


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


def read_delimited(text: TextIO, usual: str, is_heading: IsHeading) -> tuple[str, Iterator[Row]]:
    """The separator and the rows that are not blank. `usual` is the separator that wins a tie."""
    text.seek(0)
    first_line = text.readline(100)
    if first_line.startswith("```"):
        raise bad_line(1, "the table is inside a code fence; remove the lines of ``` around it.")
    hint = _EXCEL_HINT.fullmatch(first_line)
    if hint:
        return hint[1], islice(_rows(text, hint[1]), 1, None)
    samples = {separator: _sample(text, separator) for separator in (usual, ",", "\t", ";", "|")}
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


def read_table(rows: Iterator[Row], is_heading: IsHeading, notes: Notes, *, has_header: bool) -> Table | None:
    """None for a sheet with nothing in it. A column without a name is called `column N`."""
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        return None
    if has_header:
        at = find_header(sample, is_heading)
        header, sample = sample[at], sample[at + 1 :]
        if at:
            notes.add(f"Line {header.line} was taken as the header, and the lines above it were left out")
        names = [name.strip() for name in header.cells[: header.width]]
    else:
        header, names = sample[0], [""] * max(row.width for row in sample)
    if len(names) > problems.MAX_COLUMNS:
        raise bad_line(header.line, f"there are more than {problems.MAX_COLUMNS:,} columns; remove some.")

    # The blank columns that people leave beside and within a table, and the row numbers that pandas writes.
    unused = [at for at, name in enumerate(names) if has_header and not name and not is_heading(_numbered(at))]
    index = 0 if unused[:1] == [0] and all(row.cells[0].strip().isdigit() for row in sample) else None
    kept = {at: name or _numbered(at) for at, name in enumerate(names) if at not in unused}
    for name, count in Counter(kept.values()).items():
        if count > 1:
            raise bad_line(header.line, f"{count} columns are called {quoted(name)}; rename all but one.", name)
    must_be_blank = [at for at in unused if at != index]
    return Table(list(kept.values()), _even_rows(chain(sample, rows), len(names), list(kept), must_be_blank))


def _numbered(position: int) -> str:
    return f"column {position + 1}"


def _even_rows(rows: Iterator[Row], width: int, kept: list[int], must_be_blank: list[int]) -> Iterator[Row]:
    for row in rows:
        cells = row.cells + [""] * (width - len(row.cells))
        for at in chain(must_be_blank, range(width, len(cells))):
            if cells[at].strip():
                problem = f"{quoted(cells[at])} is in column {at + 1}, which has no name in the header"
                raise bad_line(row.line, f"{problem}; name the column, or put quotes around a cell with a separator.")
        yield Row(row.line, [cells[at] for at in kept])
