"""Importing a file: how to read it, what was found in it, and what it did to a dataset."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from models.schemas.base import Reply

CellType = Literal["text", "string", "number", "integer", "boolean", "json", "any_of"]


class Column(BaseModel):
    """The long form of one column's mapping. Without `to`, the column goes where it would have gone anyway."""

    model_config = ConfigDict(extra="forbid")

    to: str | None = None
    type: CellType | None = None


# A column's name to its field: "input.question", "expected", "metadata.topic", "id", "ignore", "input.age:integer".
Columns = dict[str, str | Column]


class ReadOptions(BaseModel):
    """What a user may say about a file, wherever it comes in. What they leave out is found from the file."""

    model_config = ConfigDict(extra="forbid")

    sheet: str | None = Field(default=None, description="A workbook's sheet")
    header: bool = Field(default=True, description="False if a sheet's first row is already a case")
    header_row: int | None = Field(default=None, ge=1, description="The line that names a sheet's columns")
    encoding: str | None = Field(default=None, max_length=50, description="Of a text file", examples=["windows-1252"])
    separator: str | None = Field(default=None, pattern=r"^[,;|\t]$", description="Between a text file's cells")

    def for_reader(self) -> dict[str, Any]:
        return self.model_dump(include=set(ReadOptions.model_fields))


class FileOptions(ReadOptions):
    """How to read the file that is the request's body."""

    filename: str = Field(default="", max_length=1000, description="Its ending gives the format; else the content does")
    columns: str | None = Field(
        default=None, description="A mapping, as JSON", examples=['{"question":"input.question","answer":"expected"}']
    )


class ImportOptions(FileOptions):
    preview: bool = Field(default=False, description="Store nothing, and say what an import would do")
    strict: bool = Field(default=False, description="Refuse for any open question, not only for a `likely` one")
    replace: bool = Field(default=False, description="The rows are meant to replace the items that have their ids")
    skip_duplicates: bool = Field(default=False, description="Leave out the rows that would be `duplicates`")


class ColumnReport(BaseModel):
    name: str
    to: str
    type: str | None = Field(description="The type to give it in a mapping, so that it is read as it was here")
    example: str = Field(description="The start of its first value")


class Question(BaseModel):
    """A guess that a person should check, since a wrong one would spoil the scores or the dataset."""

    about: Literal["header", "answer", "replace"]
    text: str
    columns: list[str] = Field(description="Those in doubt")
    likely: bool = Field(description="The file shows signs that the guess is wrong, so no import goes on with it")


class SheetLine(BaseModel):
    line: int
    text: str


class FileReport(BaseModel):
    """What was found in a file, and what became of it."""

    format: str = Field(description="jsonl, json, yaml, parquet, csv, tsv or xlsx")
    encoding: str | None = Field(description="Of a text file")
    sheet: str | None = Field(description="The workbook's sheet that was read")
    sheets: list[str] = Field(description="The workbook's sheets that are not hidden")
    header_row: int | None = Field(description="The line that names a sheet's columns")
    first_lines: list[SheetLine] = Field(description="The top of a sheet, to choose the header from")
    shape: str = Field(description="The tool whose keys the file uses; else `plain` or `mapped`")
    with_expected: int = Field(description="Items that have an expected answer")
    skipped: int = Field(description="Rows that are left out: archived ones, and a total under a sheet")
    columns: list[ColumnReport]
    ignored_keys: list[str]
    notes: list[str]
    questions: list[Question]


class PreviewRow(BaseModel):
    line: int | None
    id: str | None
    input: Any
    expected: Any
    metadata: Any
    extras: dict[str, Any]


class FilePreview(FileReport):
    total: int = Field(description="Items in the whole file")
    rows: list[PreviewRow]


class Replacement(BaseModel):
    before: PreviewRow
    after: PreviewRow


class ImportResult(FileReport):
    id: int | None = Field(description="To undo it by. Null if nothing changed.")
    imported: int = Field(description="Items in the file: those added, updated and unchanged")
    added: int
    updated: int
    unchanged: int
    duplicates: int | None = Field(
        description="New rows with the input and answer of an item or of an earlier row. "
        "Counted in a preview, and with `skip_duplicates`."
    )
    preview: bool = Field(description="If true, nothing was stored, and the counts say what an import would do")
    rows: list[PreviewRow] = Field(description="The first items, in a preview")
    replacements: list[Replacement] = Field(description="The first items that would be updated, in a preview")


class ImportView(Reply):
    id: int
    filename: str
    added: int
    updated: int
    created_at: datetime
    undone_at: datetime | None


class UndoneImport(Reply):
    removed: int = Field(description="Items that the import had added")
    restored: int = Field(description="Items that it had updated")
    kept: int = Field(description="Items that were edited or removed since, and stay as they are")
