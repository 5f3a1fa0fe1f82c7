"""Rows from CSV, TSV and text pasted from a spreadsheet."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TextIO

from services.errors import Invalid
from services.importing import limits
from services.importing.header import SAMPLE_ROWS, IsHeading, Row, count_headings, find_header
from services.importing.problems import bad_line

_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)

csv.field_size_limit(limits.MAX_ROW_CHARACTERS)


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
        if len(cells) > limits.MAX_COLUMNS:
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
        source = self._text.readline(limits.MAX_ROW_CHARACTERS + 1)
        if not source:
            raise StopIteration
        self.last = source
        self.number += 1
        self._row_size += len(source)
        if self._row_size > limits.MAX_ROW_CHARACTERS:
            raise limits.row_too_long(self._row_line)
        return source
