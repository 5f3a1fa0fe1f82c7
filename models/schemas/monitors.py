"""Monitors, their scores over time, and backfills."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from models.enums import BackfillStatus, Grain, MonitorUnit, RunSource, SkipReason
from models.schemas.base import Id, Label, MetadataFilters, Name, Reply, Request, SearchText
from models.schemas.production import QueryTime

Share = Annotated[float, Field(ge=0, le=1)]
Dollars = Annotated[float, Field(ge=0, le=10**9)]
Evaluators = Annotated[list[Name], Field(min_length=1, max_length=20)]
Moment = Annotated[QueryTime, Field(strict=False)]


class MonitorFilter(Request):
    """All that is given must hold, as in the list of runs. For a session, it must hold for one of its runs."""

    capability: Name | None = None
    version: Id | None = None
    source: RunSource | None = None
    user: Label | None = None
    metadata: MetadataFilters = []
    q: SearchText = None


class MonitorSettings(Request):
    sample: Share = Field(default=1, description="The share of runs, or of sessions, that it scores.")
    filter: MonitorFilter = MonitorFilter()
    daily_cost_limit: Dollars | None = Field(
        default=None, description="USD. Once its models have cost this much in a day (UTC), it skips the day's runs."
    )
    idle_seconds: int = Field(
        default=1800, ge=1, le=7 * 86_400, description="A session is scored when no run has come for this long."
    )


class MonitorChange(MonitorSettings):
    """Only the fields that are given change."""

    evaluators: Evaluators = []
    paused: bool = False


class NewMonitor(MonitorChange):
    name: Name
    evaluators: Evaluators
    unit: MonitorUnit = Field(default="run", description="Whether it scores each run, or each whole session.")


class MonitorCounts(Reply):
    """Of sampled runs, or sessions. Each is in one count."""

    scored: int = Field(description="It got a score, and no evaluator broke.")
    unscored: int = Field(description="No evaluator had a score for it.")
    broken: int = Field(description="An evaluator broke, so a score is missing.")
    errors: int = Field(description="The agent failed, so there was no answer to score.")
    skipped: int
    skipped_for: dict[SkipReason, int]


class MonitorView(Reply):
    name: str
    agent: str
    evaluators: list[str]
    sample: float
    filter: MonitorFilter
    daily_cost_limit: float | None
    unit: MonitorUnit
    idle_seconds: int
    paused: bool
    counts: MonitorCounts = Field(description="Since it was made.")
    waiting: int = Field(description="Sampled, and not scored yet. Past runs are counted by their backfill.")
    waiting_since: datetime | None = Field(description="Since when the oldest of them has been due.")
    last_scored_at: datetime | None
    cost_today: float = Field(description="USD, of the model calls whose cost is known.")
    skipping: SkipReason | None = Field(description="Why it skips runs for the rest of the day.")
    backfill: int | None = Field(description="The id of the one that is running.")
    created_by: str
    created_at: datetime


class ScoreFigures(Reply):
    passed: int
    failed: int
    broke: int
    rate: float | None = Field(description="Of those that passed or failed.")
    interval: tuple[float, float] | None = Field(description="95%.")
    values: int = Field(description="How many runs the mean is of. One in which the agent failed has the worst value.")
    mean: float | None
    mean_interval: tuple[float, float] | None


class ScorePoint(ScoreFigures):
    start: datetime


class ScoreSeries(Reply):
    """One version of the agent, as one version of the evaluator scored it."""

    version: int | None
    evaluator_version: int
    total: ScoreFigures
    points: list[ScorePoint] = Field(description="Hours or days without a score are left out.")


class MonitoredScore(Reply):
    name: str
    evaluator: str
    range: tuple[float, float] = Field(description="Of its values.")
    lower_is_better: bool | None
    series: list[ScoreSeries]


class MonitorScores(Reply):
    monitor: str
    agent: str
    unit: MonitorUnit
    since: datetime = Field(description="The period is widened to whole hours or days, in UTC.")
    until: datetime
    interval: Grain
    counts: MonitorCounts
    scores: list[MonitoredScore]


class NewBackfill(Request):
    since: Moment = Field(description="Runs that started then or later.")
    until: Moment | None = Field(default=None, description="By default now.")
    sample: Share | None = Field(default=None, description="By default the monitor's.")
    max_cost: Dollars | None = Field(default=None, description="USD. By default, the monitor's limit for one day.")


class BackfillEstimate(Reply):
    runs: int = Field(description="Or sessions. Those that the monitor has scored already are left out.")
    cost: float | None = Field(description="USD; null if it is unknown.")
    max_cost: float | None
    message: str


class BackfillView(Reply):
    id: int
    agent: str
    monitor: str
    since: datetime
    until: datetime
    sample: float
    max_cost: float | None
    status: BackfillStatus
    stop_reason: SkipReason | None
    runs: int = Field(description="How many it has to look at.")
    done: int
    matched: int = Field(description="Of those that are done, the ones that the monitor's filter let through.")
    cost: float
    created_by: str
    created_at: datetime
    finished_at: datetime | None
