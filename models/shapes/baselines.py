"""A baseline that travels in a report."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from models.shapes.base import Id, Label, Request
from models.shapes.evals import Repeats
from models.shapes.experiments import Outcome


class SavedRun(Request):
    outcome: Outcome
    fault: Literal["agent", "judge", "platform"] | None
    scores: dict[str, bool | None]
    unreached: bool = False


class SavedItems(Request):
    """The items whose runs all came out alike."""

    runs: list[SavedRun] = Field(max_length=10)
    pair_keys: list[Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]]


class SavedBaseline(Request):
    id: Label
    branch: Label | None
    version: Id
    image: str | None
    repeats: Repeats
    ran_at: AwareDatetime = Field(strict=False)
    scoring: dict[str, str] = Field(description="For each evaluator, a hash of all that decides its scores.")
    items: list[SavedItems]
