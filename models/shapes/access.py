"""Environments and tokens."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from models.shapes.base import Label, Name, Reply, Request

Role = Literal["viewer", "member", "admin", "builder"]


class NewToken(Request):
    name: Label
    role: Role


class TokenView(Reply):
    id: int
    name: str
    role: str
    created_at: datetime
    revoked_at: datetime | None


class IssuedToken(TokenView):
    token: str = Field(description="Shown this once; only its hash is kept.")


class NewEnvironment(Request):
    name: Name


class CreatedEnvironment(Reply):
    name: str
    token: str = Field(description="The new environment's first admin token.")


class Identity(Reply):
    name: str
    role: str
    environment: str
