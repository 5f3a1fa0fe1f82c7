"""The Review queue."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from models.shapes.base import Json, Reply, Request

HoldStatus = Literal["pending", "decided", "cancelled"]


class Decision(Request):
    decision: Literal["approve", "reject", "edit"]
    item: Json = Field(default=None, description="With `edit`: the item as it should be.")
    note: str | None = Field(default=None, max_length=10_000)

    @model_validator(mode="after")
    def _item_goes_with_edit(self) -> Self:
        if ("item" in self.model_fields_set) != (self.decision == "edit"):
            raise ValueError("`item` is needed with the decision `edit`, and only then")
        return self


class HoldView(Reply):
    id: int
    agent: str
    run_id: str
    test: bool = Field(description="It comes from a live test, whose tools are real, and not from production.")
    experiment_id: str | None
    test_id: int | None
    key: str
    question: str
    item: Json
    status: str
    decision: str | None
    edited: Json
    note: str | None
    decided_by: str | None
    decided_at: datetime | None
    created_at: datetime
