"""A baseline that travels as a file, and what a gate needs to know about a regression."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from models.shapes.base import Id, Label, Reply, Request
from models.shapes.comparisons import Comparison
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


class RegressionCheck(Request):
    saved: SavedBaseline | None = Field(default=None, description="Compare with this, and not with what is stored.")
    stored: bool = Field(default=True, description="Without `saved`: whether to compare with the stored baseline.")


class Regression(Reply):
    comparison: Comparison | None = Field(description="Null when there is no baseline.")
    broken: list[int] = Field(description="The items that passed every repeat in the baseline, and do not now.")
    must_pass: list[int] = Field(description="The items marked so, but for those that already failed in the baseline.")
    surely_worse: bool = Field(description="It would be worse even had every run that ended in an error passed.")
    possibly_worse: bool = Field(description="It would be worse had every such run failed.")
