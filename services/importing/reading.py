"""Reading a file of any supported format into items, one at a time."""

import io
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import PurePath
from typing import Any, BinaryIO, TextIO

from models.shapes.datasets import ItemContent
from models.shapes.imports import ColumnReport, Columns, FileReport
from services.errors import Invalid
from services.importing import limits
from services.importing import names as known
from services.importing.building import build_item, is_archived
from services.importing.delimited import read_delimited
from services.importing.header import Row
from services.importing.json_rows import read_json
from services.importing.layout import Layout, plan
from services.importing.mapping import IGNORE, ColumnMapping
from services.importing.notes import Notes
from services.importing.problems import bad_line, listed, quoted
from services.importing.schemas import Path, SchemaHints
from services.importing.tables import read_table

Records = Iterator[tuple[int, Layout, Sequence[Any]]]

_OPTIONAL_FIELDS = {"expected", "metadata", *known.EXTRAS.values()}
_ZIP = b"PK\x03\x04"
_JSON_FORMATS = {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_SHEET_SUFFIXES = (".csv", ".tsv", ".tab")
_OTHER_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".yaml", ".yml", ".xml", ".pdf", ".zip", ".gz")


class Reading:
    """Iterate it for the items; after that, `total` and `report()` describe the whole file.

    `sheet` names a workbook's sheet. Without `header`, columns are called `column 1` and so on, and the last is the
    answer. With `guess`, JSON rows that have no `input` are placed as a plain sheet's are, instead of being refused.
    """

    def __init__(
        self,
        file: BinaryIO,
        filename: str,
        *,
        columns: Columns | None = None,
        schema: dict[str, Any] | None = None,
        sheet: str | None = None,
        header: bool = True,
        guess: bool = False,
    ) -> None:
        self._file = file
        self._suffix = PurePath(filename).suffix.lower()
        self._mapping = ColumnMapping(columns)
        self._hints = SchemaHints(schema)
        self._sheet, self._header, self._guess = sheet, header, guess
        limits.check_file_size(file.seek(0, io.SEEK_END))
        self._start()

    def _start(self) -> None:
        self.total = self.with_expected = self.skipped = 0
        self.format = ""
        # Roughly how many bytes the items so far hold.
        self.size = 0
        # The fields that a sheet has no column for. A JSON row speaks for the whole item.
        self.unmentioned: set[str] = set()
        self._shapes: dict[str, None] = {}
        self._paths: dict[str, Path] = {}
        self._notes = Notes()

    def __iter__(self) -> Iterator[ItemContent]:
        self._start()
        id_lines: dict[str, int] = {}
        for line, layout, values in self._records():
            if is_archived(layout, values):
                self.skipped += 1
                continue
            if self.total == limits.MAX_ITEMS:
                raise limits.too_many_items()
            item = build_item(layout, values, line, self._notes)
            if item.key in id_lines:
                problem = f"the id {quoted(item.key)} is also on line {id_lines[item.key]}"
                raise bad_line(line, f"{problem}; give each row its own, or map the column to another field.", "id")
            if item.key is not None:
                id_lines[item.key] = line
            self.total += 1
            self.with_expected += item.expected is not None
            yield item
        if not self.total and not self.skipped:
            raise Invalid("The file has no items; it needs at least one row, below the header if it is a sheet.")
        self._mapping.check_found(list(self._paths))

    def report(self) -> FileReport:
        # A row with nothing but an input fits every shape, and is counted as our own.
        shapes = [shape for shape in self._shapes if shape != "shipworthy"] or ["shipworthy"]
        return FileReport(
            format=self.format,
            shape=", ".join(shapes),
            with_expected=self.with_expected,
            skipped=self.skipped,
            columns=[ColumnReport(name=name, to=".".join(path)) for name, path in self._paths.items()],
            ignored_keys=[name for name, path in self._paths.items() if path == IGNORE],
            notes=self._notes.sentences(),
        )

    def _records(self) -> Records:
        if self._suffix in _OTHER_SUFFIXES:
            raise Invalid(f"A {self._suffix} file cannot be imported; save it as CSV, xlsx or JSONL.", field="filename")
        self._file.seek(0)
        if self._file.read(len(_ZIP)) == _ZIP or self._suffix in (".xlsx", ".xlsm"):
            from services.importing.workbook import read_workbook  # openpyxl is slow to import.

            self.format = "xlsx"
            yield from self._sheet_records(read_workbook(self._file, self._sheet, self._is_heading, self._notes))
            return
        self._file.seek(0)
        text = io.TextIOWrapper(self._file, encoding="utf-8-sig", newline="")
        try:
            yield from self._text_records(text)
        except UnicodeDecodeError as error:
            line = self._line_at(self._file.tell() - len(error.object) + error.start)
            raise bad_line(line, 'the text is not UTF-8; save the file as UTF-8 (in Excel, "CSV UTF-8").') from None
        finally:
            if not self._file.closed:
                text.detach()  # The file is the caller's to close.

    def _line_at(self, offset: int) -> int:
        self._file.seek(0)
        sizes = (min(limits.MEGABYTE, offset - start) for start in range(0, offset, limits.MEGABYTE))
        return 1 + sum(self._file.read(size).count(b"\n") for size in sizes)

    def _text_records(self, text: TextIO) -> Records:
        looks_like_json = text.read(1000).lstrip().startswith(("{", "["))
        if self._suffix in _JSON_FORMATS or (looks_like_json and self._suffix not in _SHEET_SUFFIXES):
            self.format = _JSON_FORMATS.get(self._suffix, "json")
            return self._json_records(text)
        separator, rows = read_delimited(text, "," if self._suffix == ".csv" else "\t", self._is_heading)
        self.format = "tsv" if separator == "\t" else "csv"
        return self._sheet_records(rows)

    def _json_records(self, text: TextIO) -> Records:
        layout_for = lru_cache(256)(lambda keys: self._plan(list(keys), self._mapping, sheet=False))
        for line, row in read_json(text, by_line=self.format == "jsonl", is_field=self._is_row_key, notes=self._notes):
            if not isinstance(row, dict):
                raise bad_line(line, 'each item must be an object, such as {"input": ..., "expected": ...}.')
            if len(row) > limits.MAX_COLUMNS:
                raise bad_line(line, f"there are more than {limits.MAX_COLUMNS:,} keys; put them inside `input`.")
            layout = layout_for(tuple(row))
            if not (layout.names_input or self._mapping or self._guess):
                problem = f"there is no `input` key, only {listed(list(row)) or 'an empty object'}"
                example = "{question: input.question, answer: expected}"
                raise bad_line(line, f"{problem}; add one, or map the keys with `columns`, like {example}.", "input")
            self.size = self._file.tell()
            yield line, layout, list(row.values())

    def _sheet_records(self, rows: Iterator[Row]) -> Records:
        table = read_table(rows, self._is_heading, self._notes, has_header=self._header)
        if table is None:
            return
        mapping = self._mapping
        mapping.check_found(table.names)
        if not self._header and not mapping:
            mapping = ColumnMapping(_by_position(table.names))
        layout = self._plan(table.names, mapping, sheet=True)
        self.unmentioned = _OPTIONAL_FIELDS - {target.path[0] for target in layout.targets}
        if layout.shape == "plain" and "expected" in self.unmentioned and len(table.names) > 1:
            self._notes.add(f"None of {listed(table.names)} is known as an answer's column; if one is, map it")
        names_size = sum(map(len, table.names))
        for row in table.rows:
            self.size += names_size + sum(map(len, row.cells))
            limits.check_sheet_size(self.size)
            if row.cells and row.cells[0].strip().lower() in ("total", "totals", "grand total"):
                self._notes.add("A row that looks like a total became an item; remove it if it is not one", row.line)
            yield row.line, layout, row.cells

    def _plan(self, names: list[str], mapping: ColumnMapping, *, sheet: bool) -> Layout:
        layout = plan(names, mapping, self._hints, self._notes, sheet=sheet)
        self._shapes[layout.shape] = None
        for name, path in layout.paths.items():
            if len(self._paths) < limits.MAX_COLUMNS or mapping.get(name):
                self._paths.setdefault(name, path)
        return layout

    def _is_heading(self, name: str) -> bool:
        return known.is_heading(name) or bool(self._mapping.get(name) or self._hints.key(("input",), name))

    def _is_row_key(self, key: str) -> bool:
        return known.fold(key) in known.INPUT | known.EXPECTED | known.ANSWER or self._mapping.get(key) is not None


def _by_position(names: list[str]) -> Columns:
    if len(names) <= 2:
        return dict(zip(names, ("input", "expected"), strict=False))
    return {names[-1]: "expected"}


read_items = Reading
