"""Webhooks and their deliveries."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from models.enums import DeliveryStatus
from models.schemas.base import Json, Name, Reply, Request, Url

Event = Literal[
    "run.completed",
    "run.failed",
    "run.cancelled",
    "hold.created",
    "hold.decided",
    "experiment.finished",
    "experiment.regressed",
    "alert.opened",
    "alert.resolved",
    "rollout.finished",
]
Events = Annotated[list[Event], Field(min_length=1, max_length=20)]


class NewWebhook(Request):
    name: Name
    url: Url
    events: Events = Field(
        default=[
            "run.completed",
            "run.failed",
            "run.cancelled",
            "hold.created",
            "hold.decided",
            "alert.opened",
            "alert.resolved",
        ],
        description="Events of experiments and rollouts are sent only if they are listed.",
    )


class WebhookChange(Request):
    url: Url | None = None
    events: Events | None = None


class WebhookView(Reply):
    name: str
    url: str
    events: list[str]
    problem: str | None = Field(default=None, description="How its latest attempt failed, if that one did.")
    created_at: datetime


class CreatedWebhook(WebhookView):
    secret: str = Field(description="Signs each delivery. It is shown this once.")


class DeliveryView(Reply):
    id: int
    message_id: str = Field(description="The `webhook-id` header, the same at every attempt.")
    event: str
    payload: Json
    status: DeliveryStatus
    attempts: int
    last_attempt_at: datetime | None
    last_result: str | None
    next_attempt_at: datetime | None
    created_at: datetime
