"""Environments and the tokens that open them."""

from datetime import datetime

from sqlmodel import Field

from models.tables.base import Named, Record, reference


class Environment(Record, table=True):
    __tablename__ = "environments"

    name: str = Field(unique=True)


class Token(Named, table=True):
    __tablename__ = "tokens"

    role: str
    digest: str = Field(unique=True)
    # The person who made it, in the pages or with another token of theirs. It never has more rights than they have.
    owner_id: int | None = reference("accounts", default=None)
    revoked_at: datetime | None = None
