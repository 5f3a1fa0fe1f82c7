"""Tokens, environments, people and signing in."""

from fastapi import Depends, Request, Response

from api import auth
from api.auth import Admin, Bearer, Database, Reader, SignedIn
from api.routes import Paged, PathId, edits, make_router
from models.schemas.accounts import (
    CreatedEnvironment,
    Credentials,
    Identity,
    InvitationView,
    IssuedLink,
    IssuedToken,
    Joining,
    LinkUse,
    NewEnvironment,
    NewInvitation,
    NewSignInLink,
    NewToken,
    PasswordChange,
    PasswordReset,
    PersonView,
    RoleChange,
    TokenView,
)
from models.schemas.base import Page
from services.accounts import people, sign_in, tokens
from services.core.caller import Caller
from services.core.errors import Forbidden

access_router = make_router("Access")


@access_router.get("/me")
async def who_am_i(caller: Reader) -> Identity:
    return await tokens.identity(caller)


@access_router.post("/tokens", status_code=201)
async def create_token(caller: Admin, body: NewToken) -> IssuedToken:
    return await tokens.issue_token(caller, body)


@access_router.get("/tokens")
async def list_tokens(caller: Admin, paging: Paged) -> Page[TokenView]:
    return await tokens.list_tokens(caller, paging)


@access_router.delete("/tokens/{token_id}")
async def revoke_token(caller: Admin, token_id: PathId) -> TokenView:
    return await tokens.revoke_token(caller, token_id)


@access_router.post("/environments", status_code=201)
async def create_environment(caller: Admin, body: NewEnvironment) -> CreatedEnvironment:
    """For admins of the `default` environment. The new one shares nothing with it."""
    created = await tokens.create_environment(caller, body.name)
    await people.admit_founder(caller, body.name)
    return created


router = make_router("People")


@router.get("/people")
async def list_people(caller: Admin, paging: Paged) -> Page[PersonView]:
    return await people.list_people(caller, paging)


@router.get("/people/{person}")
async def get_person(caller: Admin, person: PathId) -> PersonView:
    return await people.get_person(caller, person)


async def _person(caller: Caller, person: int) -> PersonView:
    return await people.get_person(caller, person, locked=True)


@router.patch("/people/{person}")
@edits(_person, locks=None)
async def change_role(caller: Admin, person: PathId, body: RoleChange) -> PersonView:
    return await people.change_role(caller, person, body.role)


@router.delete("/people/{person}", status_code=204)
@edits(_person, locks=None)
async def remove_person(caller: Admin, person: PathId) -> None:
    await people.remove(caller, person)


@router.post("/people/{person}/reset-link", status_code=201)
async def create_reset_link(caller: Admin, person: PathId) -> IssuedLink:
    """A link with which the person chooses a new password."""
    return await people.reset_link(caller, person)


@router.post("/invitations", status_code=201)
async def invite(caller: Admin, body: NewInvitation) -> IssuedLink:
    return await people.invite(caller, body)


@router.get("/invitations")
async def list_invitations(caller: Admin, paging: Paged) -> Page[InvitationView]:
    return await people.list_invitations(caller, paging)


@router.delete("/invitations/{invitation}", status_code=204)
async def withdraw_invitation(caller: Admin, invitation: PathId) -> None:
    await people.withdraw(caller, invitation)


@router.post("/sign-in-links", status_code=201)
async def create_sign_in_link(caller: Admin, bearer: Bearer, body: NewSignInLink | None = None) -> IssuedLink:
    """A link that signs a browser in as this token. Revoking the token signs it out."""
    if bearer is None:
        raise Forbidden("Only a token can ask for a sign-in link.")
    return await people.sign_in_link(caller, body.page if body else "")


sessions_router = make_router("Signing in", "/session")
sessions_router.dependencies.append(Depends(auth.refuse_forgery))


@sessions_router.post("", status_code=204)
async def start_session(request: Request, db: Database, body: Credentials) -> Response:
    return auth.reply_with(request, await sign_in.with_password(db, body))


@sessions_router.delete("", status_code=204)
async def sign_out(request: Request, db: Database) -> Response:
    await sign_in.end_session(db, auth.read(request))
    return auth.reply_with(request, "")


@sessions_router.post("/link", status_code=204)
async def sign_in_with_link(request: Request, db: Database, body: LinkUse) -> Response:
    return auth.reply_with(request, await sign_in.with_link(db, body.link))


@sessions_router.post("/join", status_code=204)
async def accept_invitation(request: Request, db: Database, body: Joining) -> Response:
    return auth.reply_with(request, await sign_in.join(db, body))


@sessions_router.post("/reset", status_code=204)
async def reset_password(request: Request, db: Database, body: PasswordReset) -> Response:
    return auth.reply_with(request, await sign_in.reset_password(db, body))


@sessions_router.post("/password", status_code=204)
async def change_password(request: Request, db: Database, visitor: SignedIn, body: PasswordChange) -> Response:
    """Signs the account out everywhere else."""
    return auth.reply_with(request, await sign_in.change_password(db, visitor, body))
