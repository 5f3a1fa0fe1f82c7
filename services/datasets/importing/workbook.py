"""Rows from an Excel workbook, as text, so that a sheet gives the same items as its CSV."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from decimal import Decimal
from itertools import islice
from typing import Any, BinaryIO

import openpyxl

from services.core.errors import Invalid, TooLarge
from services.datasets.importing.columns import ShownNumber
from services.datasets.importing.problems import MEGABYTE, Notes, bad_line, listed, quoted
from services.datasets.importing.sheets import SAMPLE_ROWS, IsHeading, Row, Sheets, count_headings, find_header

# Sheets are streamed, but the table of texts and the other parts are held in memory.
MAX_UNPACKED = {"sheets": 512 * MEGABYTE, "texts": 96 * MEGABYTE, "styles": 16 * MEGABYTE}
_LAST_ROW = 1_048_576
_ROWS_TO_CHOOSE_BY = 1_000
_DIGITS_FORMAT = re.compile(r"(0+)(?:\.(0+))?(%?)")


def read_workbook(file: BinaryIO, sheets: Sheets, is_heading: IsHeading, notes: Notes) -> Iterator[Row]:
    """The rows that are not blank, from the chosen sheet or else the first that looks like a table of cases."""
    try:
        _check_unpacked_size(file)
        with closing(openpyxl.load_workbook(file, read_only=True, keep_links=False)) as book:
            sheets.titles = [found.title for found in book.worksheets if found.sheet_state == "visible"]
            sheets.chosen = _choose_sheet(book, sheets.titles, sheets.chosen, is_heading, notes)
            yield from _rows(file, book, sheets.chosen)
    except (Invalid, TooLarge):
        raise
    except Exception as error:  # A damaged workbook makes openpyxl raise nearly anything.
        raise Invalid("The file is not a readable Excel workbook; save it again as .xlsx or as CSV UTF-8.") from error


def _check_unpacked_size(file: BinaryIO) -> None:
    sizes = dict.fromkeys(MAX_UNPACKED, 0)
    with zipfile.ZipFile(file) as archive:
        for part in archive.infolist():
            name = part.filename.lower()
            if "sharedstrings" in name:
                sizes["texts"] += part.file_size
            elif re.search(r"/(worksheets|media|pivotcache|drawings|embeddings)/|calcchain|comments", name):
                sizes["sheets"] += part.file_size
            else:
                sizes["styles"] += part.file_size
    for kind, limit in MAX_UNPACKED.items():
        if sizes[kind] > limit:
            raise TooLarge(f"The workbook's {kind} unpack to over {limit // MEGABYTE} MB; save the sheet as CSV UTF-8.")


def _choose_sheet(book: Any, titles: list[str], sheet: str | None, is_heading: IsHeading, notes: Notes) -> str:
    if sheet is not None:
        for title in titles:
            if title.casefold() == sheet.casefold():
                return title
        raise Invalid(f"the workbook has no sheet {quoted(sheet)}; choose one of {listed(titles)}.", field="sheet")
    fits = {title: fit for title in titles if (fit := _fit(book, title, is_heading))}
    chosen = max(fits, key=fits.__getitem__, default=titles[0])
    if others := [title for title in fits if title != chosen]:
        notes.add(f"Only the sheet {quoted(chosen)} was read, not {listed(others)}; choose another with `sheet`")
    return chosen


def _fit(book: Any, title: str, is_heading: IsHeading) -> tuple[bool, ...] | None:
    """Tells a table of cases from a cover page or a page of instructions. None for an empty sheet."""
    first = islice(enumerate(_cells(book, title, 1), 1), _ROWS_TO_CHOOSE_BY)
    rows = (Row(line, [_shown(cell) for cell in cells]) for line, cells in first)
    sample = list(islice((row for row in rows if row.width), SAMPLE_ROWS))
    if not sample:
        return None
    header, *body = sample[find_header(sample, is_heading) :]
    return bool(body), count_headings(header, is_heading) > 0, header.width > 1


def _rows(file: BinaryIO, book: Any, title: str) -> Iterator[Row]:
    with ExitStack() as stack:
        # openpyxl gives formulas or their results, never both. A formula that was never calculated must not pass
        # for a blank cell, so the results are read alongside, from the first formula on.
        results, widest = None, 0
        for line, cells in enumerate(_cells(book, title, 1), 1):
            if line > _LAST_ROW:
                raise bad_line(line, "the sheet goes on past Excel's last row; save it again.")
            if results is None and any(cell.data_type == "f" for cell in cells):
                calculated = openpyxl.load_workbook(file, read_only=True, keep_links=False, data_only=True)
                results = _cells(stack.enter_context(closing(calculated)), title, line)
            values = cells if results is None else _calculated(line, cells, next(results))
            row = Row(line, [_shown(cell) for cell in values])
            if width := row.width:
                widest = max(widest, width)  # As in a CSV, blank cells fill a row up to the table's width.
                yield Row(line, row.cells[:width] + [""] * (widest - width))


def _cells(book: Any, title: str, first_line: int) -> Iterator[Any]:
    sheet = book[title]
    sheet.reset_dimensions()  # Some programs state too small a size, which would cut rows off.
    yield from sheet.iter_rows(min_row=first_line)


def _calculated(line: int, formulas: Any, results: Any) -> Any:
    for formula, result in zip(formulas, results, strict=True):
        if formula.data_type == "f" and result.value is None and result.data_type != "str":
            problem = f"the formula in {formula.coordinate} has no result; open the file in Excel and save it again."
            raise bad_line(line, problem)
    return results


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")  # How Excel writes a carriage return.
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return ShownNumber(_number_text(value, cell.number_format), value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def _number_text(value: float, number_format: str) -> str:
    """Keeps the zeros and the percent sign that the cell's format shows (08123, 1.10, 50%), and never rounds."""
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")  # Excel shows 15 digits.
    match = _DIGITS_FORMAT.fullmatch(number_format)
    digits, decimals, percent = match.groups("") if match else ("", "", "")
    whole, _, fraction = f"{abs(number).scaleb(2 if percent else 0):f}".partition(".")
    fraction = fraction.ljust(len(decimals), "0")
    return ("-" if number < 0 else "") + whole.zfill(len(digits)) + (f".{fraction}" if fraction else "") + percent
