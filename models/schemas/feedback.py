"""Scores that people and end users give."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from models.enums import ScoreSource
from models.schemas.base import Json, Label, Name, Reply, Request
from models.schemas.experiments import Interval
from models.schemas.production import QueryTime

Comment = Annotated[str, Field(max_length=10_000)]


class Opinion(Request):
    name: Label = Field(default="feedback", description="What it is about, such as `helpful`.")
    passed: bool | None = Field(default=None, description="A thumb up or down.")
    value: Annotated[float, Field(ge=-1e15, le=1e15)] | None = None
    label: Label | None = None
    reason: Comment | None = Field(default=None, description="A comment. Sent alone, it joins what they gave before.")
    user: Label | None = Field(default=None, description="Your id for the end user. By default the run's own `user`.")
    agent: Name | None = Field(default=None, description="Whose run it is, when the id is one of your own.")

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if (self.passed, self.value, self.label) == (None, None, None) and not self.reason:
            raise ValueError("needs `passed`, `value`, `label` or `reason`")
        return self


class NewScore(Opinion):
    source: Literal["end_user", "person"] | None = Field(
        default=None,
        description="A `person` is the caller. That is the default for a signed-in person, and on an experiment's run.",
    )


class NewFeedback(Opinion):
    run: Label = Field(description="Our id, or your own: the reported id, the trace id or the idempotency key.")


class FeedbackBatch(Request):
    feedback: list[NewFeedback] = Field(max_length=1000)


class GivenScore(Reply):
    id: int | None = Field(description="Null for an evaluator's score, and for feedback that waits for its run.")
    run: str | None = Field(description="Our id. Null while the run has not arrived.")
    source: ScoreSource
    by: str | None = Field(description="The evaluator, the person, or your id for the end user.")
    name: str
    passed: bool | None
    value: float | None
    label: str | None
    reason: str
    expected: Json = Field(default=None, description="The answer that a person says it should have given.")
    settles: bool = Field(default=False, description="A person gave it to settle a dispute.")
    created_at: datetime


class FeedbackStored(Reply):
    stored: int
    waiting: int = Field(description="Those whose run has not arrived. Each joins its run when that does.")


class FeedbackFilter(BaseModel):
    agent: str | None = None
    name: str | None = None
    passed: bool | None = None
    since: QueryTime | None = Field(default=None, description="Only what was given then or later.")


class FeedbackView(GivenScore):
    agent: str
    version: int | None
    question: str = Field(description="The run's input on one short line.")


class FeedbackTotals(Reply):
    agent: str
    name: str
    count: int
    passed: int
    failed: int
    rate: float | None = Field(description="Of those who gave a thumb, who need not be like the others.")
    interval: Interval | None
    values: int
    mean: float | None
    comments: int


class FeedbackSummary(Reply):
    items: list[FeedbackTotals] = Field(description="By agent and name; the 200 with the most feedback.")
    waiting: int = Field(description="Feedback in this environment whose run has not arrived.")
