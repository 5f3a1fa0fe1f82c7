"""Rollouts, and the evidence that decides them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from models.enums import RolloutStatus
from models.schemas.agents import VersionView
from models.schemas.base import Id, Name, Reply, Request

FigureKind = Literal["errors", "rate", "mean"]
CanaryShare = Annotated[
    float,
    Field(gt=0, lt=1, description="Of users, sessions or runs. The rest stay on the live version, to compare with."),
]


class NewRollout(Request):
    version: Id
    share: CanaryShare
    monitor: Name
    max_drop: float = Field(
        default=0.05, ge=0, lt=1, description="To pass, each figure must be shown to lose less of its range than this."
    )
    promote: bool = Field(default=False, description="Make it live once it has passed.")


class RolloutChange(Request):
    share: CanaryShare


class FigureEvidence(Reply):
    """From `difference` to `by_run` they are gains, as shares of the range: below zero, the canary is worse."""

    name: str
    kind: FigureKind
    finding: Literal["worse", "within", "undecided"]
    pairs: int
    canary: float | None
    live: float | None
    difference: float | None
    interval: tuple[float, float] | None = Field(description="It holds however often you look.")
    at_worst: float | None = Field(description="Its lower end, had every missing result gone against the canary.")
    by_run: float | None = Field(
        default=None, description="The difference with those results against it, if each run counts and not each user."
    )
    by_rank: bool = Field(description="The values have no known range, so their ranks are compared.")


class Traffic(Reply):
    """Of one version, since the rollout began."""

    runs: int = 0
    errors: int = 0
    scored: int = Field(default=0, description="Sampled runs, or sessions, on which every evaluator did its work.")
    missing: int = Field(default=0, description="The other sampled ones: waiting, failed, skipped or unscored.")


class RolloutEvidence(Reply):
    canary_traffic: Traffic = Traffic()
    live_traffic: Traffic = Traffic()
    unversioned_runs: int = Field(default=0, description="Those that name no version, and so may be the canary's.")
    figures: list[FigureEvidence] = []
    runs: list[str] = Field(default=[], description="Of a canary that was taken out: its runs that show why.")


class RolloutView(RolloutEvidence):
    id: str
    agent: str
    version: int
    live: int = Field(description="The version that it is compared with.")
    share: float
    monitor: str
    max_drop: float
    promote: bool
    status: RolloutStatus
    message: str
    created_by: str
    created_at: datetime
    checked_at: datetime | None
    finished_at: datetime | None


class Canary(Reply):
    """All that a process needs to split its traffic as the server does."""

    id: str
    version: int
    share: float
    config: dict[str, Any]


class ServedVersion(VersionView):
    rollout: Canary | None = Field(description="The rollout that is running, if one is.")
