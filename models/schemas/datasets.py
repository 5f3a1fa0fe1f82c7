"""Datasets, their items and files, and how a file's columns are imported."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from models.schemas.base import Id, Json, Label, Name, Reply, Request
from models.schemas.catalog import FileEntryView

CellType = Literal["text", "string", "number", "integer", "boolean", "json"]


@dataclass(slots=True)
class ItemContent:
    """An item on its way in. A plain dataclass, since an import makes a quarter of a million."""

    input: Json
    expected: Json = None
    metadata: Json = field(default_factory=dict)
    key: str | None = None
    # The fields of `ItemExtras` that it has.
    extras: dict[str, Any] = field(default_factory=dict)
    # Where it stood in its file, for error messages.
    line: int | None = None


class ScriptEntry(Request):
    """What a tool answers when it is called with at least the arguments in `when`."""

    name: Label
    when: dict[str, Json] | None = None
    result: Json = None
    error: str | None = None

    @model_validator(mode="after")
    def _one_answer(self) -> Self:
        if ("result" in self.model_fields_set) == (self.error is not None):
            raise ValueError("needs either `result` or `error`")
        return self


class ItemExtras(Request):
    recorded_holds: list[dict[str, Json]] = Field(default=[], description="Decisions that the agent may reuse.")
    tools: list[ScriptEntry] = Field(default=[], max_length=1000, description="A script of tool answers.")
    must_pass: bool = False

    def extras(self) -> dict[str, Any]:
        given = self.model_dump(include=set(ItemExtras.model_fields), exclude_unset=True)
        return {name: value for name, value in given.items() if value}


class NewItem(ItemExtras):
    input: Json
    expected: Json = Field(default=None, description="Null means that there is no expected answer.")
    metadata: Json = {}

    def content(self) -> ItemContent:
        return ItemContent(self.input, self.expected, self.metadata, extras=self.extras())


class NewItems(Request):
    items: list[NewItem] = Field(min_length=1, max_length=10_000)


class ItemChange(NewItem):
    """Only the fields that are given change."""

    input: Json = None


class ItemView(Reply):
    id: int
    key: str | None = None
    input: Json
    expected: Json
    metadata: Json
    recorded_holds: list[Json] = []
    tools: list[Json] = []
    must_pass: bool = False


class AddedItems(Reply):
    ids: list[int]


class ItemIds(Request):
    ids: list[Id] = Field(min_length=1, max_length=100_000)


class Misfit(Reply):
    item_id: int
    problems: list[str]


class SchemaFit(Reply):
    items: int
    misfits: int
    needs_fix: list[Misfit] = Field(description="The first 1,000 after `cursor`.")
    next: str | None = None


class ProposedSchema(Reply):
    item_schema: Json


class DatasetChange(Request):
    item_schema: Json = Field(default=None, description="A JSON Schema that each `{input, expected}` must fit.")


class NewDataset(DatasetChange):
    name: Name


class DatasetView(FileEntryView):
    item_schema: Json
    items: int = Field(description="In the draft.")
    version: int | None = Field(description="The latest published version.")
    changed: bool = Field(description="Whether the draft was edited since then.")
    created_at: datetime


class DatasetVersionView(Reply):
    version: int
    items: int
    created_at: datetime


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


class FileView(Reply):
    id: str = Field(description="`file_` and the SHA-256 of the content.")
    filename: str
    size: int
    created_at: datetime
