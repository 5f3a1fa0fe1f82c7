"""Renaming, archiving and deleting agents, evals, datasets, evaluators and models."""

from typing import Literal, Self

from pydantic import Field, model_validator

from models.schemas.base import Label, Name, Reply, Request


class EntryView(Reply):
    name: str
    former_names: list[str] = Field(description="It still answers to these.")
    archived: bool
    deleted: bool = Field(description="It can then only be read, under the name that past results show.")

    @model_validator(mode="after")
    def _without_its_own(self) -> Self:
        self.former_names = [name for name in self.former_names if name != self.name]
        return self


class FileEntryView(EntryView):
    project: str | None = Field(description="Of the eval file that made it, if one did.")


class NewName(Request):
    name: Name


class NewModelName(Request):
    name: Label


class Dependent(Reply):
    kind: Literal[
        "agent", "eval", "evaluator", "dataset", "schedule", "monitor", "test", "experiment", "run", "rollout"
    ]
    name: str = Field(description="Or the id of a test, an experiment or a run.")
    agent: str | None = Field(default=None, description="Whose test or monitor it is.")
    message: str = Field(description="How it depends, and what would end that.")


class Dependents(Reply):
    in_use_by: list[Dependent] = Field(description="It cannot be deleted while there is any.")
    erased: list[str] = Field(description="What is lost when it is deleted.")
    kept: list[str] = Field(description="What can still be read afterwards.")
