"""Webhooks, and the outbox of what they are owed."""

from datetime import datetime

from sqlalchemy import BigInteger, Index, UniqueConstraint, text
from sqlmodel import Field

from models.enums import DeliveryStatus
from models.tables.base import Named, Record, counter, json_field, one_of


class Webhook(Named, table=True):
    __tablename__ = "webhooks"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    url: str
    events: list[str] = json_field(list)
    encrypted_secret: str | None = None


class Delivery(Record, table=True):
    """One event for one webhook, written in the transaction that made the event true."""

    __tablename__ = "webhook_deliveries"
    __table_args__ = (
        Index(None, "webhook_id", "id"),
        Index(None, "webhook_id", "due_at", postgresql_where=text("due_at IS NOT NULL")),
        Index(None, "created_at"),
    )

    webhook_id: int = Field(foreign_key="webhooks.id", ondelete="CASCADE", sa_type=BigInteger)
    message_id: str
    event: str
    # The very text that is signed and sent.
    body: str
    status: DeliveryStatus = one_of(DeliveryStatus)
    # Set only while it is pending.
    due_at: datetime | None = None
    attempts: int = counter()
    last_attempt_at: datetime | None = None
    last_result: str | None = None
