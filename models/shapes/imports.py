"""How a file's columns are mapped to an item's fields, and what an import reports."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

CellType = Literal["text", "string", "number", "integer", "boolean", "json"]


class Column(BaseModel):
    """The long form of one column's mapping. Without `to`, the column goes where it would have gone anyway."""

    model_config = ConfigDict(extra="forbid")

    to: str | None = None
    type: CellType | None = None


# A column's name to its field: "input.question", "expected", "metadata.topic", "id", "ignore", "input.age:integer".
Columns = dict[str, str | Column]


class FileOptions(BaseModel):
    """How to read the file that is the request's body."""

    model_config = ConfigDict(extra="forbid")

    filename: str = Field(default="", max_length=1000, description="Its ending gives the format; else the content does")
    columns: str | None = Field(
        default=None, description="A mapping, as JSON", examples=['{"question":"input.question","answer":"expected"}']
    )
    sheet: str | None = Field(default=None, description="A workbook's sheet")
    header: bool = Field(default=True, description="False if a sheet's first row is already a case")


class ImportOptions(FileOptions):
    preview: bool = Field(default=False, description="Store nothing, and say what an import would do")


class ColumnReport(BaseModel):
    name: str
    to: str


class FileReport(BaseModel):
    """What was found in a file, and what became of it."""

    format: str = Field(description="jsonl, json, csv, tsv or xlsx")
    shape: str = Field(description="The tool whose keys the file uses; else `plain` or `mapped`")
    with_expected: int = Field(description="Items that have an expected answer")
    skipped: int = Field(description="Archived rows, which are left out")
    columns: list[ColumnReport]
    ignored_keys: list[str]
    notes: list[str]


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


class ImportResult(FileReport):
    imported: int = Field(description="Items in the file: those added, updated and unchanged")
    added: int
    updated: int
    unchanged: int
    preview: bool = Field(description="If true, nothing was stored, and the counts say what an import would do")
    rows: list[PreviewRow] = Field(description="The first items, in a preview")
