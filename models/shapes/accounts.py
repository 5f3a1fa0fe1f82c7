"""People, invitations and signing in."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from models.shapes.access import Role
from models.shapes.base import Label, Reply, Request

SHORTEST_PASSWORD = 10


def _email(text: str) -> str:
    address = text.strip().lower()
    if not re.fullmatch(r"[^@\s]+@[^@\s]+", address):
        raise ValueError("must be an email address")
    return address


Email = Annotated[Label, AfterValidator(_email)]
Password = Annotated[str, Field(min_length=1, max_length=1000)]
NewPassword = Annotated[str, Field(min_length=SHORTEST_PASSWORD, max_length=1000)]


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
