"""Reading a file of any supported format into items, one row at a time."""

import io
import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import PurePath
from typing import Any, BinaryIO, TextIO

from pydantic import ValidationError

from models import jsontext
from models.schemas.datasets import ColumnReport, Columns, FileReport, ItemContent, ItemExtras
from services.core.errors import Invalid
from services.datasets.importing import columns, problems
from services.datasets.importing.columns import EXTRAS, IGNORE, ColumnMapping, Path, SchemaHints
from services.datasets.importing.json_rows import read_json
from services.datasets.importing.layout import Layout, Target, assertion_type, plan
from services.datasets.importing.problems import Notes, bad_line, listed, quoted
from services.datasets.importing.sheets import Row, read_delimited, read_table

MAX_ID_LENGTH = 200
_ABSENT = object()
Records = Iterator[tuple[int, Layout, Sequence[Any]]]
_OPTIONAL_FIELDS = {"expected", "metadata", *columns.EXTRAS.values()}
_ZIP = b"PK\x03\x04"
_JSON_FORMATS = {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_SHEET_SUFFIXES = (".csv", ".tsv", ".tab")
_OTHER_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".yaml", ".yml", ".xml", ".pdf", ".zip", ".gz")


def is_archived(layout: Layout, values: Sequence[Any]) -> bool:
    status = None if layout.status_position is None else values[layout.status_position]
    return isinstance(status, str) and status.strip().upper() == "ARCHIVED"


def build_item(layout: Layout, values: Sequence[Any], line: int, notes: Notes) -> ItemContent:
    fields: dict[str, Any] = {}
    for target in layout.targets:
        value = values[target.position]
        if layout.sheet:
            value = _cell_value(target, value, line, notes)
        elif target.convert is not None and value is not None:
            value = _converted(target, value if isinstance(value, str) else jsontext.dumps(value), line)
        if value is not _ABSENT and not _place(fields, target.path, value):
            raise _conflict(layout, target, line)
    if "input" not in fields:
        problem = f"there is no input, only {listed(list(layout.paths)) or 'an empty object'}"
        raise bad_line(line, f"{problem}; fill in `input`, or map a column to it with `columns`.", "input")
    return ItemContent(
        input=fields["input"],
        expected=_any_of(fields.get("expected"), line, notes) if layout.any_of else fields.get("expected"),
        metadata=fields.get("metadata", {}),
        key=_key(fields.get("id"), line),
        extras=_extras(fields, line, notes),
        line=line,
    )


def _any_of(answer: Any, line: int, notes: Notes) -> Any:
    if not (answer and isinstance(answer, list) and all(isinstance(text, str) for text in answer)):
        return answer
    notes.add("A list was read as several right answers; to keep it a list, map its column to `expected`", line)
    return {"any_of": answer}


def _cell_value(target: Target, text: str, line: int, notes: Notes) -> Any:
    if not text.strip():
        if target.blank == ("",):
            return text
        return target.blank[0] if target.blank else _ABSENT
    if target.may_be_assertion and (kind := assertion_type(text)):
        notes.add(f"The promptfoo assertion {quoted(kind)} was not imported; add an evaluator for it", line)
        return _ABSENT
    if target.convert is not None:
        return _converted(target, text, line)
    if text.startswith('{"'):
        notes.add(f"{quoted(target.name)} looks like JSON but was kept as text; give it the type json to parse it")
    return str(text)


def _converted(target: Target, text: str, line: int) -> Any:
    try:
        return (target.convert or str)(text)
    except ValueError as error:
        raise bad_line(line, f"{quoted(text)} in {quoted(target.name)} is not {error}.", target.name) from None


def _place(fields: dict[str, Any], path: tuple[str, ...], value: Any) -> bool:
    """False if another value is there already."""
    for key in path[:-1]:
        if fields.get(key) is None:
            fields[key] = {}
        fields = fields[key]
        if not isinstance(fields, dict):
            return False
    held = fields.setdefault(path[-1], value)
    # Compared as JSON, in which 1 is not true.
    return held is value or json.dumps(held, sort_keys=True) == json.dumps(value, sort_keys=True)


def _conflict(layout: Layout, target: Target, line: int) -> Exception:
    rivals = [other.name for other in layout.targets if all(map(str.__eq__, other.path, target.path))]
    problem = f"{listed(rivals)} give different values for `{target.path[0]}`; remove one, or map it to `ignore`."
    return bad_line(line, problem, target.path[0])


def _key(value: Any, line: int) -> str | None:
    if value is None:
        return None
    key = str(value).strip()
    if isinstance(value, bool | list | dict) or len(key) > MAX_ID_LENGTH or not key.isprintable():
        raise bad_line(line, f"the id must be a number or one line of up to {MAX_ID_LENGTH} characters.", "id")
    return key or None


def _extras(fields: dict[str, Any], line: int, notes: Notes) -> dict[str, Any]:
    given = {name: fields[name] for name in EXTRAS.values() if fields.get(name) is not None}
    if given.get("tools", []) != [] and not _is_script(given["tools"]):
        notes.add("`tools` was ignored, because it is not a list of {name, result} answers", line)
        del given["tools"]
    if not given:
        return {}
    try:
        return ItemExtras.model_validate(given).extras()
    except ValidationError as error:
        first = error.errors()[0]
        raise bad_line(line, first["msg"].removeprefix("Value error, "), ".".join(map(str, first["loc"]))) from None


def _is_script(tools: Any) -> bool:
    """Other tools' files list the agent's tool definitions under the same key."""
    entries = tools if isinstance(tools, list) else [tools]
    return any(isinstance(entry, dict) and entry.keys() & {"result", "error", "when"} for entry in entries)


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
        problems.check_file_size(file.seek(0, io.SEEK_END))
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
            if self.total == problems.MAX_ITEMS:
                raise problems.too_many_items()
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
            from services.datasets.importing.workbook import read_workbook  # openpyxl is slow to import.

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
        sizes = (min(problems.MEGABYTE, offset - start) for start in range(0, offset, problems.MEGABYTE))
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
            if len(row) > problems.MAX_COLUMNS:
                raise bad_line(line, f"there are more than {problems.MAX_COLUMNS:,} keys; put them inside `input`.")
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
            problems.check_sheet_size(self.size)
            if row.cells and row.cells[0].strip().lower() in ("total", "totals", "grand total"):
                self._notes.add("A row that looks like a total became an item; remove it if it is not one", row.line)
            yield row.line, layout, row.cells

    def _plan(self, names: list[str], mapping: ColumnMapping, *, sheet: bool) -> Layout:
        layout = plan(names, mapping, self._hints, self._notes, sheet=sheet)
        self._shapes[layout.shape] = None
        for name, path in layout.paths.items():
            if len(self._paths) < problems.MAX_COLUMNS or mapping.get(name):
                self._paths.setdefault(name, path)
        return layout

    def _is_heading(self, name: str) -> bool:
        return columns.is_heading(name) or bool(self._mapping.get(name) or self._hints.key(("input",), name))

    def _is_row_key(self, key: str) -> bool:
        return (
            columns.fold(key) in columns.INPUT | columns.EXPECTED | columns.ANSWER or self._mapping.get(key) is not None
        )


def _by_position(names: list[str]) -> Columns:
    if len(names) <= 2:
        return dict(zip(names, ("input", "expected"), strict=False))
    return {names[-1]: "expected"}


read_items = Reading
