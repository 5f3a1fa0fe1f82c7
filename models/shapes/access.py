"""Environments and tokens."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from models.shapes.base import Label, Name, Reply, Request

Role = Literal["viewer", "member", "admin", "builder"]
# The roles that give nothing beyond each role. A builder runs experiments and a viewer reads held-out tests, so neither
# includes the other.
INCLUDED_ROLES = {
    "viewer": {"viewer"},
    "builder": {"builder"},
    "member": {"viewer", "builder", "member"},
    "admin": {"viewer", "builder", "member", "admin"},
}


class NewToken(Request):
    name: Label
    role: Role


class TokenView(Reply):
    id: int
    name: str
    role: str
    owner: str | None = Field(description="The email of the person whose token it is; null if it is nobody's.")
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
