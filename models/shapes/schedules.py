"""Scheduled re-runs."""

import re
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field

from models.shapes.base import Name, Reply, Request
from models.shapes.experiments import NewExperiment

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
    eval: Name
    cron: Cron


class ScheduleView(Reply):
    name: str
    eval: str
    cron: str
    time_zone: str
    paused: bool
    options: dict[str, Any]
    next_run: datetime | None = Field(description="Null while it is paused, or Temporal is away.")
    last_experiment: str | None
    problem: str | None = Field(description="Why its last turn started nothing.")
    created_by: str
    created_at: datetime
