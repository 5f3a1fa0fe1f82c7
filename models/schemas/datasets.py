"""Datasets, and their items and files."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from pydantic import Field, model_validator

from models.schemas.base import Id, Json, Label, Name, Reply, Request
from models.schemas.catalog import FileEntryView
from models.schemas.worlds import State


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
    world_state: State = Field(default={}, description="What the eval's world starts from.")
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
    world_state: dict[str, Json] = {}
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


class FileView(Reply):
    id: str = Field(description="`file_` and the SHA-256 of the content.")
    filename: str
    size: int
    created_at: datetime
