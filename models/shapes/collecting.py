"""Add to dataset, the collect rule and its candidates."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from models.shapes.agents import DEFAULT_CAPABILITY
from models.shapes.base import Json, Label, Name, Reply, Request


class ItemEdits(Request):
    """Only the fields that are given replace what the run had."""

    input: Json = None
    expected: Json = None
    metadata: Json = None


class RunToAdd(ItemEdits):
    run: Label


class NewCollectRule(Request):
    agent: Name
    capability: Name = DEFAULT_CAPABILITY
    when: Literal["decided", "edited"] = Field(
        default="decided", description="`decided` takes runs with any decision on a hold; `edited` needs an edit."
    )
    to: Literal["candidates", "draft"] = "candidates"


class CollectRuleView(Reply):
    agent: str
    capability: str
    when: str
    to: str


class CandidateView(Reply):
    id: int
    run: str
    input: Json
    expected: Json
    metadata: Json
    recorded_holds: list[Json] = []
    tools: list[Json] = []
    problems: list[str] = Field(description="What keeps it out of the dataset as that is now.")
    created_at: datetime
