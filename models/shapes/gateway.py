"""What an agent and the gateway say to each other about tools."""

from typing import Self

from pydantic import Field, model_validator

from models.shapes.base import Json, Label, Reply, Request


class ToolRequest(Request):
    name: Label
    arguments: Json = {}
    requires_approval: bool = Field(default=False, description="Ask a person, even if the version does not say so.")


class ToolOutcome(Request):
    result: Json = None
    error: str | None = None

    @model_validator(mode="after")
    def _one_answer(self) -> Self:
        if self.error is None and "result" not in self.model_fields_set:
            raise ValueError("needs either `result` or `error`")
        return self


class ToolAnswer(Reply):
    """It has `result`, or `error`, or `run` and `call`; the other keys are left out."""

    result: Json = None
    error: str | None = None
    run: bool = Field(default=False, description="Run the tool yourself, then post its result.")
    call: int | None = None
    arguments: Json = Field(default=None, description="With `run`: a person edited them, so use these.")
    hold: Json = Field(default=None, description="With `error`: the tool needs an approval. Reply with this hold.")
