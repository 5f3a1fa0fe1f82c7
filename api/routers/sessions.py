"""Signing a browser in and out. These routes take no token."""

from fastapi import Depends, Request, Response

from api import cookies
from api.auth import Database, SignedIn
from api.exact import make_router
from models.shapes.accounts import Credentials, Joining, LinkUse, PasswordChange, PasswordReset
from services.accounts import sessions, signing_in

router = make_router("Signing in", "/session")
router.dependencies.append(Depends(cookies.refuse_forgery))


@router.post("", status_code=204)
async def sign_in(request: Request, db: Database, body: Credentials) -> Response:
    return cookies.reply_with(request, await signing_in.with_password(db, body))


@router.delete("", status_code=204)
async def sign_out(request: Request, db: Database) -> Response:
    await sessions.end(db, cookies.read(request))
    return cookies.reply_with(request, "")


@router.post("/link", status_code=204)
async def sign_in_with_link(request: Request, db: Database, body: LinkUse) -> Response:
    return cookies.reply_with(request, await signing_in.with_link(db, body.link))


@router.post("/join", status_code=204)
async def accept_invitation(request: Request, db: Database, body: Joining) -> Response:
    return cookies.reply_with(request, await signing_in.join(db, body))


@router.post("/reset", status_code=204)
async def reset_password(request: Request, db: Database, body: PasswordReset) -> Response:
    return cookies.reply_with(request, await signing_in.reset_password(db, body))


@router.post("/password", status_code=204)
async def change_password(request: Request, db: Database, visitor: SignedIn, body: PasswordChange) -> Response:
    """Signs the account out everywhere else."""
    return cookies.reply_with(request, await signing_in.change_password(db, visitor, body))
