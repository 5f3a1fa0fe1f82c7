"""Turning outputs into expected answers."""

from typing import Self

from pydantic import Field, model_validator

from models.shapes.base import Id, Json, Label, Name, Reply, Request
from models.shapes.datasets import NewItem
from models.shapes.experiments import RunOptions


class NewFill(RunOptions):
    rows: list[NewItem] = Field(default=[], max_length=10_000, description="Unsaved rows; a row's id is its number.")
    dataset: Name | None = Field(default=None, description="In place of `rows`: a dataset's draft.")
    capability: Name | None = None
    mapping: dict[str, Json] | None = None
    model: Label | None = Field(default=None, description="A stronger model, in place of the version's one model.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.rows) == (self.dataset is not None):
            raise ValueError("needs either `rows` or `dataset`")
        return self


class ProposedAnswer(Reply):
    item_id: int
    input: Json
    expected: Json = Field(description="The compared part of the first repeat's output.")
    problem: str | None = Field(description="Why there is no answer.")


class SaveOutputs(Request):
    dataset: Name | None = Field(default=None, description="By default the one that the items came from.")
    new: bool = Field(default=False, description="Create the dataset.")
    overwrite: bool = Field(default=False, description="Also replace the expected answers that items already have.")
    items: list[Id] | None = Field(default=None, max_length=250_000, description="Save only these items' answers.")


class SavedOutputs(Reply):
    dataset: str
    added: int = 0
    updated: int = 0
    kept: int = Field(default=0, description="Items that keep the expected answer that they had.")
    no_answer: int = Field(default=0, description="Items whose first run gave none.")
    changed_since: int = Field(default=0, description="Items whose input was edited or removed after the run.")
