"""An experiment's failures, grouped by cause: without a model, and into themes that a model names."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from models.enums import ExperimentStatus
from models.schemas.base import Json, Label, Reply, Request


class FailureGroup(Reply):
    id: str = Field(description="Give it as `group` to list its runs, or to run them again.")
    kind: Literal["error", "score", "low", "unscored", "asked", "metadata", "theme"]
    name: str = Field(description="An error's code, a score's name, a key of the metadata, or a theme's name.")
    title: str = Field(description="The cause in words. Like `name` and `message`, it holds the user's text.")
    message: str | None = Field(description="What its runs' messages share, with `…` for what differs.")
    runs: int
    items: int
    examples: list[str] = Field(description="The ids of up to three of its runs, of different items.")


class MetadataGroup(FailureGroup):
    """The failures of the items that have one metadata value. `items` of `out_of` failed."""

    value: Json
    out_of: int
    other_items: int
    other_out_of: int


class Failures(Reply):
    runs: int = Field(description="Those that fell short. A run with several causes is in several groups.")
    finished: int
    groups: list[FailureGroup] = Field(description="The largest first.")
    metadata: list[MetadataGroup] = Field(description="Values that fail far more than the rest, beyond chance.")


class ThemesWanted(Request):
    model: Label | None = Field(default=None, description="A registered model. By default the only one.")
    max_cost: Annotated[float, Field(gt=0)] | None = Field(default=None, description="USD.")


class ThemesEstimate(Reply):
    model: str
    runs: int = Field(description="How many failures the model would read.")
    calls: int
    cost: float | None = Field(description="USD. Null if the model has no price.")
    message: str


class Themes(Reply):
    status: ExperimentStatus
    message: str | None = Field(description="Why it ended early, in words.")
    model: str
    failures: int = Field(description="How many there are to read. Past 1,000, `runs` is a random sample of them.")
    runs: int
    finished: int = Field(description="How many of `runs` the model has read.")
    themes: list[FailureGroup] = Field(description="The largest first. A run is in at most one.")
    without_theme: int
    cost: float | None = Field(description="USD so far. Null if it is unknown.")
    started_by: str
    created_at: datetime
