"""Scheduled re-runs."""

import re
from datetime import datetime
from typing import Annotated, Any, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, model_validator

from models.enums import ExperimentStatus, Verdict
from models.schemas.base import Name, Reply, Request
from models.schemas.evals import Gate
from models.schemas.experiments import NewExperiment

_CRON = re.compile(r"@(hourly|daily|weekly|monthly|yearly)|([A-Za-z0-9*/,?-]+ ){4}[A-Za-z0-9*/,?-]+")


def _cron(text: str) -> str:
    cron = " ".join(text.split())
    if not _CRON.fullmatch(cron):
        raise ValueError(
            "must be five fields (minute, hour, day, month, weekday), as in `0 6 * * MON-FRI`, or `@daily`"
        )
    return cron


def _time_zone(name: str) -> str:
    for known in available_timezones():
        if known.lower() == name.lower():
            return known
    raise ValueError("must be an IANA time zone, such as Europe/Berlin")


Cron = Annotated[str, Field(max_length=200, examples=["0 6 * * *"]), AfterValidator(_cron)]
TimeZone = Annotated[str, Field(examples=["Europe/Berlin"]), AfterValidator(_time_zone)]


class ScheduleChange(Request):
    """Only the fields that are given change."""

    cron: Cron = "@daily"
    time_zone: TimeZone = "UTC"
    options: NewExperiment = Field(default=NewExperiment(), description="What each experiment is started with.")


class NewSchedule(ScheduleChange):
    name: Name
    eval: Name | None = None
    tests_of: Name | None = Field(default=None, description="In place of `eval`: this agent's conversation tests.")
    cron: Cron

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if (self.eval is None) == (self.tests_of is None):
            raise ValueError("needs either `eval` or `tests_of`")
        return self


class ScheduleView(Reply):
    name: str
    agent: str
    eval: str | None = Field(description="Null for the agent's conversation tests.")
    cron: str
    time_zone: str
    paused: bool
    options: dict[str, Any]
    next_run: datetime | None = Field(description="Null while it is paused, or Temporal is away.")
    last_experiment: str | None
    last_status: ExperimentStatus | None
    last_gate: Gate | None
    last_verdict: Verdict | None
    problem: str | None = Field(description="Why its last tick started nothing.")
    created_by: str
    created_at: datetime
