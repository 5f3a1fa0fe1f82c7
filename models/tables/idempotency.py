"""The replies to requests that came with an `Idempotency-Key`."""

from datetime import datetime

from sqlmodel import Field, SQLModel

from models.tables.base import now


class IdempotentRequest(SQLModel, table=True):
    __tablename__ = "idempotent_requests"

    # A hash of the caller, the route and the key. The key itself is not stored.
    id: str = Field(primary_key=True)
    created_at: datetime = Field(default_factory=now, index=True)
    request_digest: str
    encrypted_reply: bytes
