"""Production runs, their holds, memory and metrics, and collecting them into datasets."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, model_validator

from models.enums import CollectTo, CollectWhen, Grain, HoldDecision, MonitorResult, RunSource, RunStatus
from models.schemas.agents import DEFAULT_CAPABILITY
from models.schemas.base import Id, Json, Label, MetadataFilters, Name, Reply, Request, SearchText
from models.schemas.experiments import ScoreView
from models.usage import ModelUsage


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 3000:
        raise ValueError("must be between the years 1970 and 2999")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


# In a query, a date or a time without an offset means UTC.
QueryTime = Annotated[datetime, AfterValidator(_in_utc)]


class NewRun(Request):
    input: Json
    capability: Name | None = Field(default=None, description="By default the version's only one, or `answer`.")
    session: Label | None = Field(default=None, description="Runs that share it make a conversation.")
    user: Label | None = Field(default=None, description="Your id for the end user.")
    metadata: Json = None
    idempotent: bool = Field(
        default=False,
        description="The agent does nothing twice for one `Idempotency-Key`, so a crash may repeat a call.",
    )


class ReportedUsage(ModelUsage, Request):
    model: Label | None = None


class ReportedHold(Request):
    key: Label = "hold"
    question: str = ""
    item: Json = Field(default=None, description="As the person left it.")
    decision: HoldDecision
    note: str | None = None


class ReportedToolCall(Request):
    name: Label
    arguments: Json = {}
    result: Json = None
    error: str | None = None


class ReportedRun(Request):
    id: Label = Field(description="Your own id for the run. Sent again for the same agent, it is stored once.")
    agent: Name = Field(description="An agent that does not exist yet is created.")
    capability: Name = DEFAULT_CAPABILITY
    version: Id | None = None
    session: Label | None = None
    user: Label | None = Field(default=None, description="Your id for the end user.")
    input: Json
    output: Json = None
    error: str | None = Field(default=None, description="Given, it makes this a failed run.")
    started_at: Annotated[AwareDatetime, Field(strict=False), AfterValidator(_in_utc)] | None = None
    duration: Annotated[float, Field(ge=0, le=10**8)] | None = Field(default=None, description="Seconds.")
    usage: list[ReportedUsage] = Field(default_factory=list, max_length=1000)
    tool_calls: list[ReportedToolCall] = Field(default_factory=list, max_length=1000)
    holds: list[ReportedHold] = Field(default_factory=list, max_length=100)
    metadata: Json = None
    # Any JSON, since an end user may have chosen them, and a refusal would keep the run off the record.
    signature: Json = Field(
        default=None, description="The request's `Shipworthy-Signature` header. If it is ours, the run is left out."
    )
    context_run_id: Json = Field(
        default=None, description="The request's `context.run_id`. If we were making that run, this one is left out."
    )

    @model_validator(mode="after")
    def _has_an_ending(self) -> Self:
        if "output" not in self.model_fields_set and self.error is None:
            raise ValueError("needs `output` or `error`")
        return self


class Report(Request):
    runs: list[ReportedRun] = Field(max_length=1000)


class Reported(Reply):
    ids: list[str | None] = Field(description="Our id of each run, in the order sent; null for a call of our own.")
    stored: int = Field(description="How many were new.")


class RunFilter(BaseModel):
    q: SearchText = None
    agent: str | None = None
    capability: str | None = None
    status: RunStatus | None = None
    source: RunSource | None = None
    version: int | None = Field(default=None, ge=0, lt=2**31, description="0 stands for runs that name none.")
    monitor: str | None = Field(default=None, description="Only runs that this monitor of the `agent` is done with.")
    monitor_score: str | None = Field(default=None, description="Only those to which it gave this score.")
    monitor_result: MonitorResult | None = Field(default=None, description="Of that score, or else of the whole run.")
    evaluator_version: int | None = Field(default=None, ge=0, lt=2**31, description="That gave `monitor_score`.")
    session: str | None = None
    user: str | None = None
    metadata: MetadataFilters = []
    since: QueryTime | None = Field(default=None, description="Only runs that started then or later.")
    until: QueryTime | None = Field(default=None, description="Only runs that started before then.")
    error: SearchText = Field(default=None, description="Only failed runs whose error's code or message has this.")
    feedback: Literal["bad", "good", "any"] | None = Field(
        default=None, description="Only runs with an end user's thumb down, thumb up, or any feedback."
    )


class RunError(Reply):
    code: str
    message: str
    traceback: str | None = Field(default=None, description="Of an exception in the agent's code.")


class ProductionRunView(Reply):
    id: str
    agent: str
    version: int | None
    capability: str
    source: RunSource
    key: str | None = Field(description="The reported id, the trace id or the idempotency key.")
    session: str | None
    user: str | None
    conversation_deleted: bool = Field(description="Its conversation was deleted, which erased the run's content.")
    status: RunStatus
    started_at: datetime
    finished_at: datetime | None
    duration: float | None = Field(description="Seconds, without the wait for a person.")
    time_to_first_token: float | None = Field(default=None, description="Seconds, if its answer was streamed.")
    input: Json
    question: str = Field(description="The input on one short line. Of a chat, the user's last message.")
    output: Json
    error: RunError | None
    usage: list[dict[str, Any]]
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    holds: list[dict[str, Any]] = Field(description="The decisions so far.")
    tool_calls: list[dict[str, Any]]
    scores: dict[str, ScoreView]
    metadata: Json


class Period(BaseModel):
    since: QueryTime | None = Field(default=None, description="By default 24 hours before `until`.")
    until: QueryTime | None = Field(default=None, description="By default now.")
    interval: Grain | None = Field(default=None, description="By default hours for up to three days, else days.")


class MetricsQuery(Period):
    agent: str | None = None


class Latency(Reply):
    """Seconds. Percentiles are within 5%."""

    mean: float
    p50: float
    p95: float
    p99: float


class Measures(Reply):
    runs: int
    errors: int
    latency: Latency | None
    input_tokens: int
    output_tokens: int
    cost: float | None = Field(description="USD, of the model calls whose cost is known; null if none is.")
    unpriced: int = Field(description="Runs whose cost is unknown, in whole or in part.")


class NamedMeasures(Measures):
    name: str


class TimedMeasures(Measures):
    start: datetime


class Metrics(Reply):
    since: datetime = Field(description="The period is widened to whole hours or days, in UTC.")
    until: datetime
    interval: Grain
    total: Measures
    by_agent: list[NamedMeasures]
    by_model: list[NamedMeasures] = Field(description="The runs that used each model, with its tokens and cost.")
    series: list[TimedMeasures]


class Decision(Request):
    decision: HoldDecision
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


class MemoryValue(Request):
    value: Json


class MemoryView(Reply):
    key: str
    value: Json
    updated_at: datetime


class ItemEdits(Request):
    """Only the fields that are given replace what the run had."""

    input: Json = None
    expected: Json = None
    metadata: Json = None


class RunToAdd(ItemEdits):
    run: Label


class ItemSource(Reply):
    """An item of a dataset's draft, and the run that it was made from."""

    dataset: str
    item: int
    run: str


class NewCollectRule(Request):
    agent: Name
    capability: Name = DEFAULT_CAPABILITY
    when: CollectWhen = Field(
        default="decided",
        description="`decided` takes runs with any decision on a hold; `edited` needs an edit. "
        "`low_score` goes by a monitor's scores, and `bad_feedback` by end users'.",
    )
    score: Label | None = Field(default=None, description="Only the score or feedback of this name; else any.")
    below: float | None = Field(default=None, description="A value of that `score` below this counts, as a fail does.")
    to: CollectTo = "candidates"

    @model_validator(mode="after")
    def _score_goes_with_when(self) -> Self:
        if self.score is not None and self.when in ("decided", "edited"):
            raise ValueError("`score` is only for `low_score` and `bad_feedback`")
        if self.below is not None and self.score is None:
            raise ValueError("`below` needs the `score` that it is about")
        return self


class CollectRuleView(Reply):
    agent: str
    capability: str
    when: str
    score: str | None
    below: float | None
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
