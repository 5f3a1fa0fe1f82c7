"""Labelling queues, how far their people agree, and a judge's rate as people would have given it."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from models.schemas.base import Json, Label, Name, Reply, Request
from models.schemas.experiments import Interval
from models.schemas.feedback import Comment

MOST_RUNS = 5000
Size = Annotated[int, Field(ge=1, le=MOST_RUNS, description="How many runs to draw at random, if there are as many.")]
LabelStatus = Literal["open", "agreed", "disputed", "settled"]


class NewLabelQueue(Request):
    name: Name
    experiment: Label | None = Field(default=None, description="An eval's experiment that has ended.")
    agent: Name | None = Field(default=None, description="In place of `experiment`: this agent's production runs.")
    monitor: Name | None = Field(default=None, description="With `agent`: only the runs that this monitor has scored.")
    filter: dict[str, Json] = Field(
        default={}, description="As the list of the experiment's or production's runs takes."
    )
    size: Size = 100
    rubric: list[dict[str, Json]] | None = Field(
        default=None, description="Criteria, written as for an `ai_judge`. By default those of the runs' judges."
    )
    instructions: Comment = Field(default="", description="Shown beside every run.")
    labels_per_run: int = Field(default=1, ge=1, le=10, description="How many people label each run.")
    seed: Annotated[int, Field(ge=0, lt=2**53)] | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.experiment is None) == (self.agent is None):
            raise ValueError("needs either `experiment` or `agent`")
        if self.monitor is not None and self.agent is None:
            raise ValueError("`monitor` needs its `agent`")
        return self


class MoreRuns(Request):
    size: Size


class LabelQueueView(Reply):
    name: str
    experiment: str | None
    agent: str
    monitor: str | None
    filter: dict[str, Any]
    is_random_sample: bool = Field(description="No filter picked its runs, so its labels can correct a judge's rate.")
    rubric: list[dict[str, Any]]
    instructions: str
    labels_per_run: int
    runs: int
    drawn_from: int
    done: int = Field(description="Runs that have all their labels, or a settlement.")
    yours: int = Field(description="Runs that you have labelled.")
    created_by: str
    created_at: datetime


class PeoplesAgreement(Reply):
    """On one criterion, among the runs that two or more people labelled. Settlements are left out."""

    criterion: str
    runs: int
    pairs: int = Field(description="Of two people's labels on one run.")
    agreed: int
    agreement: float | None
    alpha: float | None = Field(description="Krippendorff's: 1 is full agreement, and 0 what chance would give.")


class Labeller(Reply):
    name: str
    runs: int
    pairs: int = Field(description="Of one of their labels and another person's on the same run and criterion.")
    agreed: int


class CorrectedRate(Reply):
    score: str
    queue: str
    runs: int = Field(description="The judged runs that the sample was drawn from. Every figure here is about these.")
    since: datetime | None = Field(description="With `until`, for production: when those runs started.")
    until: datetime | None
    judge_rate: float
    rate: float = Field(description="What people would have given.")
    interval: Interval
    labels: int = Field(description="The labelled runs that it rests on.")
    skipped: int = Field(description="Runs that were passed over. The interval allows for any labels on them.")
    labels_rate: float = Field(description="From the labels alone.")
    labels_interval: Interval
    labels_to_halve: int = Field(description="About how many more labelled runs would make the interval half as wide.")
    needs_more_runs: bool = Field(description="These runs are too few for that: it takes four times as many as well.")
    message: str


class LabelQueueDetail(LabelQueueView):
    disputed: int
    agreement: list[PeoplesAgreement]
    people: list[Labeller]
    corrected: list[CorrectedRate]


class Answers(Request):
    answers: dict[str, Json] = Field(description="By criterion: true or false, a number of its scale, or a choice.")
    comment: Comment = ""
    expected: Json = Field(default=None, description="The answer that the run should have given.")
    settles: bool = Field(default=False, description="It settles a dispute, and so outranks the other labels.")


class PersonsLabel(Reply):
    by: str
    answers: dict[str, Json]
    comment: str
    expected: Json
    settles: bool
    created_at: datetime


class LabelQuestion(Reply):
    name: str
    rubric: str = Field(description="With its placeholders filled in.")
    scale: list[int] | None
    choices: list[str] | None


class RunToLabel(Reply):
    """It has no score, no run id and nobody else's label."""

    position: int
    input: Json
    expected: Json
    output: Json
    compared: Json = Field(description="The part of the output that an expected answer describes.")
    tool_calls: list[dict[str, Any]]
    questions: list[LabelQuestion]
    yours: PersonsLabel | None


class NextWanted(Request):
    skipped: bool = Field(default=False, description="First take back your skips, so that those runs come up again.")


class NextRun(Reply):
    run: RunToLabel | None = Field(description="Null when none is left for you.")
    skipped: int = Field(description="How many you have skipped.")


class LabelledRun(Reply):
    position: int
    status: LabelStatus
    run: str | None = Field(description="Null while it is open.")
    labels: list[PersonsLabel] = Field(description="While it is open, only your own.")


class SaveExpected(Request):
    dataset: Name | None = Field(default=None, description="By default the one that an experiment's items came from.")
    new: bool = Field(default=False, description="Create the dataset.")
    overwrite: bool = Field(default=False, description="Also replace the expected answers that items already have.")
