"""Alerts, and the incidents that they find."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from models.enums import IncidentKind, Watched
from models.schemas.base import Label, Name, Reply, Request

IncidentStatus = Literal["open", "ended"]


class NewAlert(Request):
    name: Name
    monitor: Name | None = Field(default=None, description="Needed to watch `scores` or `scoring`.")
    watch: list[Watched] | None = Field(
        default=None, min_length=1, max_length=20, description="By default, all it can."
    )
    scores: list[Label] = Field(default=[], max_length=100, description="By default, every score of the monitor.")


class FigureView(Reply):
    name: str = Field(description="A score's rate goes by its name, and its mean by `NAME (mean)`.")
    kind: Watched
    values: int = Field(description="How many runs, or sessions, its usual level rests on.")
    usual: float | None
    text: str = Field(description="That level, with its unit.")
    moved: bool


class AlertView(Reply):
    name: str
    agent: str
    monitor: str | None
    watch: list[Watched]
    scores: list[str]
    figures: list[FigureView]
    open_incidents: int
    webhooks: int = Field(description="How many webhooks are sent its messages.")
    created_by: str
    created_at: datetime
    checked_at: datetime


class IncidentView(Reply):
    id: int
    agent: str
    alert: str | None
    rollout: str | None
    monitor: str | None
    kind: IncidentKind
    figure: str | None
    status: IncidentStatus
    message: str
    before: float | None
    after: float | None = Field(description="Of the runs that raised it, so it tends to overstate the change.")
    runs: list[str] = Field(description="Some runs that show it.")
    created_at: datetime
    ended_at: datetime | None
    ending: str | None = Field(description="How it ended.")
