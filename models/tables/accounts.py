"""Environments, tokens, people, and the ways in which a browser signs in."""

from datetime import datetime

from sqlalchemy import UniqueConstraint
from sqlmodel import Field, SQLModel

from models.enums import LinkKind, Role
from models.tables.base import Named, Owned, Record, now, one_of, reference


class Environment(Record, table=True):
    __tablename__ = "environments"

    name: str = Field(unique=True)


class Token(Named, table=True):
    __tablename__ = "tokens"

    role: Role = one_of(Role)
    digest: str = Field(unique=True)
    # The person who made it, in the pages or with another token of theirs. It never has more rights than they have.
    owner_id: int | None = reference("accounts", default=None)
    revoked_at: datetime | None = None


class Account(Record, table=True):
    __tablename__ = "accounts"

    email: str = Field(unique=True)
    name: str
    password_hash: str


class Membership(Owned, table=True):
    __tablename__ = "memberships"
    __table_args__ = (UniqueConstraint("account_id", "environment_id"),)

    account_id: int = reference("accounts")
    role: Role = one_of(Role)


class BrowserSession(Record, table=True):
    """A signed-in browser: an account's or, if a sign-in link opened it, that of the token which asked for it."""

    __tablename__ = "browser_sessions"

    digest: str = Field(unique=True)
    account_id: int | None = reference("accounts", default=None, index=True)
    token_id: int | None = reference("tokens", default=None)
    expires_at: datetime


class Link(Owned, table=True):
    """A one-time link that invites, signs in or resets a password. The row goes when the link is used."""

    __tablename__ = "links"

    digest: str = Field(unique=True)
    kind: LinkKind = one_of(LinkKind)
    name: str = ""
    role: Role = one_of(Role, default="admin")
    account_id: int | None = reference("accounts", default=None)
    # The admin who made it, as a token or an account. It works only while they still are one.
    token_id: int | None = reference("tokens", default=None)
    issuer_id: int | None = reference("accounts", default=None)
    expires_at: datetime


class PasswordAttempts(SQLModel, table=True):
    __tablename__ = "password_attempts"

    key: str = Field(primary_key=True)
    count: int
    since: datetime = Field(index=True)


class IdempotentRequest(SQLModel, table=True):
    __tablename__ = "idempotent_requests"

    # A hash of the caller, the route and the key. The key itself is not stored.
    id: str = Field(primary_key=True)
    created_at: datetime = Field(default_factory=now, index=True)
    request_digest: str
    encrypted_reply: bytes
