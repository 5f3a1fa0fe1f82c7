"""Environments and the tokens that open them."""

from datetime import datetime

from sqlmodel import Field

from models.tables.base import Named, Record


class Environment(Record, table=True):
    __tablename__ = "environments"

    name: str = Field(unique=True)


class Token(Named, table=True):
    __tablename__ = "tokens"

    role: str
    digest: str = Field(unique=True)
    revoked_at: datetime | None = None
