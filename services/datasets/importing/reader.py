"""Reading a file of any supported format into items, one row at a time."""

import io
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice, pairwise
from typing import Any, BinaryIO, TextIO

from models import jsontext
from models.schemas.datasets import ItemContent
from models.schemas.imports import ColumnReport, Columns, FileReport, Question, ReadOptions, SheetLine
from scoring.text import shorten
from scoring.values import show
from services.core.errors import Invalid
from services.datasets.importing import columns, formats, problems, questions, sheets
from services.datasets.importing.columns import IGNORE, ColumnMapping, Path, SchemaHints
from services.datasets.importing.json_rows import JsonRows, read_json
from services.datasets.importing.json_shapes import FlatRow, flat_rows
from services.datasets.importing.layout import Layout, plan
from services.datasets.importing.problems import Notes, bad_line, listed, quoted
from services.datasets.importing.rows import build_item, is_archived
from services.datasets.importing.sheets import Row

Records = Iterator[tuple[int, Layout, Sequence[Any]]]
_OPTIONAL_FIELDS = {"expected", "metadata", *columns.EXTRAS.values()}
_SHOWN_LINES = 10
_SHOWN_LENGTH = 80


class Reading:
    """Iterate it for the items. `total` and `report()` describe what has been read so far, also after a refusal.

    `options` are those of `ReadOptions`. Without a header, columns are called `column 1` and so on, and the last is
    the answer. With `guess`, JSON rows that have no `input` are placed as a plain sheet's are, instead of being
    refused. `agent_inputs` are the fields that the agent is known to take.
    """

    def __init__(
        self,
        file: BinaryIO,
        filename: str,
        *,
        columns: Columns | None = None,
        schema: dict[str, Any] | None = None,
        guess: bool = False,
        agent_inputs: Collection[str] = (),
        **options: Any,
    ) -> None:
        self._file, self.filename = file, filename
        self._mapping = ColumnMapping(columns)
        self._hints = SchemaHints(schema)
        self._options, self._guess, self._agent_inputs = ReadOptions(**options), guess, agent_inputs
        problems.check_file_size(file.seek(0, io.SEEK_END))
        self._start()

    def _start(self) -> None:
        self.total = self.with_expected = self.skipped = 0
        self.format = ""
        # Roughly how many bytes the items so far hold.
        self.size = 0
        # The fields that a sheet has no column for. A JSON row speaks for the whole item.
        self.unmentioned: set[str] = set()
        self._encoding: str | None = None
        self._sheets = sheets.Sheets(self._options.sheet)
        self._top: list[Row] = []
        self._header: Row | None = None
        self._shapes: dict[str, None] = {}
        self._paths: dict[str, Path] = {}
        self._types: dict[str, str | None] = {}
        self._examples: dict[str, str] = {}
        self._questions: dict[str, Question] = {}
        self._notes = Notes()

    def __iter__(self) -> Iterator[ItemContent]:
        self._start()
        id_lines: dict[str, int] = {}
        sample: list[tuple[Layout, Sequence[Any]]] = []
        for line, layout, values in self._records():
            if self.total < sheets.SAMPLE_ROWS:
                self._keep_examples(layout, values)
                if not layout.names_input:
                    sample.append((layout, values))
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
            if layout.any_of and isinstance(item.expected, dict) and "any_of" in item.expected:
                self._types |= {name: "any_of" for name, path in layout.paths.items() if path == ("expected",)}
            self.total += 1
            self.with_expected += item.expected is not None
            yield item
        if not self.total and not self.skipped:
            raise Invalid("The file has no items; it needs at least one row, below the header if it is a sheet.")
        self._mapping.check_found(list(self._paths))
        self._ask_about_values(sample)

    def report(self) -> FileReport:
        # A row with nothing but an input fits every shape, and is counted as our own.
        shapes = [shape for shape in self._shapes if shape != "shipworthy"] or ["shipworthy"]
        return FileReport(
            format=self.format,
            encoding=self._encoding,
            sheet=self._sheets.chosen if self._sheets.titles else None,
            sheets=self._sheets.titles,
            header_row=self._header.line if self._header else None,
            first_lines=[
                SheetLine(line=row.line, text=shorten(" | ".join(row.cells[: row.width]), _SHOWN_LENGTH))
                for row in self._top[:_SHOWN_LINES]
            ],
            shape=", ".join(shapes),
            with_expected=self.with_expected,
            skipped=self.skipped,
            columns=[
                ColumnReport(
                    name=name, to=columns.path_text(path), type=self._types[name], example=self._examples.get(name, "")
                )
                for name, path in self._paths.items()
            ],
            ignored_keys=[name for name, path in self._paths.items() if path == IGNORE],
            notes=self._notes.sentences(),
            questions=list(self._questions.values()),
        )

    def _records(self) -> Records:
        with formats.unpacked(self._file) as file:
            self.format = formats.format_of(file, self.filename) or ""
            # The libraries for workbooks, Parquet and YAML are slow to import.
            if self.format == "xlsx":
                from services.datasets.importing.workbook import read_workbook

                yield from self._sheet_records(read_workbook(file, self._sheets, self._is_heading, self._notes))
            elif self.format == "parquet":
                from services.datasets.importing.parquet_rows import read_parquet

                yield from self._json_records(self._measured(read_parquet(file, self._notes)), guess=True)
            else:
                self._encoding = self._options.encoding or formats.encoding_of(file)
                if not (self._options.encoding or self._encoding.startswith("utf")):
                    self._notes.add(f"The text was read as {self._encoding}; if letters look wrong, set `encoding`")
                with formats.decoded(file, self._encoding) as text:
                    yield from self._text_records(text, file)

    def _text_records(self, text: TextIO, file: BinaryIO) -> Records:
        if self.format == "yaml":
            from services.datasets.importing.yaml_rows import read_yaml

            yield from self._json_records(self._measured(read_yaml(text, self._is_row_key)), guess=True)
        elif self.format.startswith("json") or (
            not (self.format or self._options.separator) and formats.looks_like_json(text)
        ):
            self.format = self.format or "json"
            rows = read_json(text, by_line=self.format == "jsonl", is_field=self._is_row_key, notes=self._notes)
            for record in self._json_records(rows, guess=self._guess):
                self.size = max(self.size, file.tell())
                yield record
        else:
            separators = self._options.separator or (",\t;|" if self.format == "csv" else "\t,;|")
            separator, lines = sheets.read_delimited(text, separators, self._is_heading)
            self.format = "tsv" if separator == "\t" else "csv"
            yield from self._sheet_records(lines)

    def _measured(self, rows: JsonRows) -> JsonRows:
        """For rows that may be far larger than the bytes which they came from."""
        for line, row in rows:
            self._count_size(row)
            yield line, row

    def _count_size(self, row: Any) -> None:
        self.size += len(jsontext.dumps(row))
        problems.check_sheet_size(self.size)

    def _json_records(self, rows: JsonRows, *, guess: bool) -> Records:
        layout_for = lru_cache(256)(self._json_layout)
        first: tuple[int, Layout] | None = None
        for line, row in rows:
            if not isinstance(row, dict):
                raise bad_line(line, 'each item must be an object, such as {"input": ..., "expected": ...}.')
            if len(row) > problems.MAX_COLUMNS:
                raise bad_line(line, f"there are more than {problems.MAX_COLUMNS:,} keys; put them inside `input`.")
            is_flat = "input" in row and not self._mapping.dotted
            for values, shape, places in [(row, "", ())] if is_flat else self._flat_rows(row, line):
                layout = layout_for(tuple(values), shape, places)
                first = first or (line, layout)
                # Among rows that have an `input`, one without it is a mistake, not another shape.
                if not self._mapping and not (
                    layout.names_input == first[1].names_input and (layout.names_input or guess)
                ):
                    raise _no_input_key(*(first if layout.names_input else (line, layout)))
                yield line, layout, list(values.values())

    def _flat_rows(self, row: dict[str, Any], line: int) -> Iterator[FlatRow]:
        for flat in flat_rows(row, self._mapping, line, self._notes):
            if flat.shape == "nested":  # Each of these repeats what holds it.
                self._count_size(flat.values)
            yield flat

    def _json_layout(self, keys: tuple[str, ...], shape: str, places: tuple[tuple[str, str], ...]) -> Layout:
        defaults = {name: to for name, to in places if name in keys}
        return self._plan(list(keys), self._mapping.with_defaults(defaults), sheet=False, shape=shape)

    def _sheet_records(self, rows: Iterator[Row]) -> Records:
        table = self._table(rows)
        if table is None:
            return
        mapping = self._mapping
        if not self._header and not mapping:
            mapping = ColumnMapping(_by_position(table.names))
        layout = self._plan(table.names, mapping, sheet=True)
        mapping.check_found(table.names)
        self.unmentioned = _OPTIONAL_FIELDS - {target.path[0] for target in layout.targets}
        if layout.shape == "plain" and "expected" in self.unmentioned and len(table.names) > 1:
            self._notes.add(f"None of {listed(table.names)} is known as an answer's column; if one is, map it")
        names_size = sum(map(len, table.names))
        for row, following in pairwise(chain(table.rows, [None])):
            assert row is not None
            if following is None and self.total and sheets.is_total(row):
                self.skipped += 1
                self._notes.add("The last row is a total, and was left out", row.line)
                return
            self.size += names_size + sum(map(len, row.cells))
            problems.check_sheet_size(self.size)
            yield row.line, layout, row.cells

    def _table(self, rows: Iterator[Row]) -> sheets.Table | None:
        """None for a sheet with nothing in it."""
        top = self._top = list(islice(rows, sheets.SAMPLE_ROWS))
        if not top:
            return None
        if self._options.header:
            self._header, top = sheets.split_header(top, self._is_heading, self._options.header_row, self._notes)
            if not (self._options.header_row or sheets.count_headings(self._header, self._is_heading)):
                self._ask(questions.about_header(self._header, top))
        strays = self._notes if self.format == "xlsx" else None
        return sheets.read_table(self._header, top, rows, self._is_heading, strays)

    def _plan(self, names: list[str], mapping: ColumnMapping, *, sheet: bool, shape: str = "") -> Layout:
        layout = plan(names, mapping, self._hints, self._notes, sheet=sheet)
        self._shapes[shape or layout.shape] = None
        self._ask(questions.about_answer(layout, self._is_known_input))
        for name, path in layout.paths.items():
            choice = mapping.get(name)
            if len(self._paths) < problems.MAX_COLUMNS or choice:
                self._paths.setdefault(name, path)
                self._types.setdefault(name, choice.type if choice else None)
        return layout

    def _ask_about_values(self, sample: list[tuple[Layout, Sequence[Any]]]) -> None:
        """Asks again, with what the first rows show. JSON rows differ, so it goes by those with the most keys."""
        if not sample:
            return
        layout = max((each for each, _ in sample), key=lambda each: len(each.paths))
        repeats = questions.repeating_answer(layout, [values for each, values in sample if each is layout])
        if repeats and (question := questions.about_answer(layout, self._is_known_input, repeats)):
            self._questions[question.about] = question

    def _ask(self, question: Question | None) -> None:
        """Of each kind one is kept: the first, or the first that is likely."""
        if question and question.likely > self._questions.setdefault(question.about, question).likely:
            self._questions[question.about] = question

    def _keep_examples(self, layout: Layout, values: Sequence[Any]) -> None:
        for name, value in zip(layout.paths, values, strict=True):
            if not self._examples.get(name) and value is not None:
                self._examples[name] = shorten(value.strip(), _SHOWN_LENGTH) if isinstance(value, str) else show(value)

    def _is_known_input(self, name: str) -> bool:
        return bool(self._hints.key(("input",), name)) or columns.fold(name) in map(columns.fold, self._agent_inputs)

    def _is_heading(self, name: str) -> bool:
        return columns.is_heading(name) or bool(self._mapping.get(name)) or self._is_known_input(name)

    def _is_row_key(self, key: str) -> bool:
        is_familiar = columns.fold(key) in columns.INPUT | columns.EXPECTED | columns.ANSWER
        return is_familiar or self._mapping.get(key) is not None


def _no_input_key(line: int, layout: Layout) -> Invalid:
    problem = f"there is no `input` key, only {listed(list(layout.paths)) or 'an empty object'}"
    example = "{question: input.question, answer: expected}"
    return bad_line(line, f"{problem}; add one, or map the keys with `columns`, like {example}.", "input")


def _by_position(names: list[str]) -> Columns:
    if len(names) <= 2:
        return dict(zip(names, ("input", "expected"), strict=False))
    return {names[-1]: "expected"}


read_items = Reading
