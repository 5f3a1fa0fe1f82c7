"""Marks on a judge's scores, and how far the judge agrees with them."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from models.schemas.base import Json, Name, Reply, Request
from models.schemas.experiments import Interval, Spent


class NewMark(Request):
    run: str = Field(
        max_length=100, pattern=r"^(\w+-run-[1-9][0-9]{0,8}|run_\w+)$", examples=["exp_0123456789ab-run-1"]
    )
    score: str = Field(max_length=1000, description="Its name among the run's scores.")
    right: bool = Field(description="Whether the judge's verdict is the one that you would give.")
    sampled: bool = Field(default=False, description="It came up in the sample to review; you did not pick it.")
    settles: bool = Field(default=False, description="It settles a dispute, and so outranks the other marks.")


class MarkView(Reply):
    id: int
    right: bool
    sampled: bool
    marked_by: str
    marked_at: datetime
    settles: bool
    overruled: bool = Field(description="A settlement or the majority says otherwise, so it does not count.")


class JudgedScore(Reply):
    """A judge's verdict, all that it was shown, and the marks on it."""

    experiment: str | None = Field(description="Null for a production run.")
    run: str
    item_id: int | None
    score: str
    criterion: str
    version: int
    rubric: str
    input: Json
    expected: Json
    output: Json
    passed: bool
    reason: str
    mark: MarkView | None = Field(default=None, description="The one that is listed, or else the caller's own.")
    marks: list[MarkView] = Field(default=[], description="Everyone's, oldest first.")


class Sample(Reply):
    version: int
    seed: int
    items: list[JudgedScore]


class Figures(Reply):
    marks: int
    agreed: int
    agreement: float | None
    interval: Interval | None = Field(description="Of the agreement, at 95%.")
    kappa: float | None = Field(description="Cohen's. Null when judge and people gave one and the same verdict only.")
    false_passes: int = Field(description="The judge passed what a person would fail, out of `should_fail`.")
    should_fail: int
    false_fails: int = Field(description="The judge failed what a person would pass, out of `should_pass`.")
    should_pass: int


class CriterionAgreement(Figures):
    criterion: str
    version: int
    rubric: str
    sampled: Figures = Field(description="Over the marks that came from a random sample.")
    disputed: int = Field(description="Cases on which people differ. Their majority counts, and a tie is left out.")


class Agreement(Reply):
    criteria: list[CriterionAgreement] = Field(description="The newest version first.")


class NewTrial(Request):
    evaluator: Name
    config: dict[str, Json] | None = Field(default=None, description="By default the saved one.")
    concurrency: int = Field(default=8, ge=1, le=1000)
    max_cost: Annotated[float, Field(gt=0)] | None = None


class TriedCriterion(Reply):
    criterion: str
    before: Figures = Field(description="Of the verdicts that were marked, on the same cases as `after`.")
    after: Figures
    fixed: int
    broken: int
    no_score: int = Field(description="Marked cases on which the trial has no verdict. Neither side counts them.")
    cause: str | None = Field(description="Why, for the first of those.")


class Trial(Reply):
    id: str = Field(description="That of the experiment which runs it.")
    evaluator: str
    config: dict[str, Any]
    saved_config: dict[str, Any] | None = Field(description="The evaluator's own, when the trial started.")
    evaluator_etag: str = Field(description="Send it as `If-Match` to save `config` without undoing a later edit.")
    status: str
    message: str | None
    cases: int
    finished: int
    spent: Spent
    criteria: list[TriedCriterion]
    disagreements: list[JudgedScore] = Field(
        description="The first 100 of the trial's verdicts that go against a mark."
    )
