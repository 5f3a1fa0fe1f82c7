"""Environments, tokens, people, invitations and signing in."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from models.enums import Role
from models.schemas.base import Label, Name, Reply, Request

# The roles that give nothing beyond each role. A builder runs experiments and a viewer reads held-out tests, so neither
# includes the other.
INCLUDED_ROLES = {
    "viewer": {"viewer"},
    "builder": {"builder"},
    "member": {"viewer", "builder", "member"},
    "admin": {"viewer", "builder", "member", "admin"},
}
SHORTEST_PASSWORD = 10
Password = Annotated[str, Field(min_length=1, max_length=1000)]
NewPassword = Annotated[str, Field(min_length=SHORTEST_PASSWORD, max_length=1000)]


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


def _email(text: str) -> str:
    address = text.strip().lower()
    if not re.fullmatch(r"[^@\s]+@[^@\s]+", address):
        raise ValueError("must be an email address")
    return address


Email = Annotated[Label, AfterValidator(_email)]


class Credentials(Request):
    email: Email
    password: Password


class LinkUse(Request):
    link: Label = Field(description="The last part of the link's path.")


class Joining(LinkUse):
    """Makes an account or, given the email and password of one, adds the environment to it."""

    email: Email
    name: Label | None = None
    password: NewPassword


class PasswordReset(LinkUse):
    password: NewPassword


class PasswordChange(Request):
    current: Password
    password: NewPassword


class NewInvitation(Request):
    name: Label = Field(description="Whom it is for.")
    role: Role


class InvitationView(Reply):
    id: int
    name: str
    role: str
    expires_at: datetime


class IssuedLink(Reply):
    url: str = Field(description="Shown this once, and works once.")
    expires_at: datetime


class NewSignInLink(Request):
    page: str = Field(default="", max_length=1000, description="Where it leads, such as `experiments/7`.")


class RoleChange(Request):
    role: Role


class PersonView(Reply):
    id: int
    name: str
    email: str
    role: str
    tokens: int = Field(description="How many working tokens they own here. Removing them revokes these.")
    created_at: datetime
