"""Links that work once: to join, to sign in, or to choose a new password."""

import secrets
from datetime import timedelta
from typing import Any
from urllib.parse import quote, urlencode

from sqlmodel import col, select

from models.shapes.accounts import InvitationView, IssuedLink, NewInvitation
from models.shapes.base import Page, Paging
from models.tables.access import Environment
from models.tables.accounts import Account, Link
from models.tables.base import now
from runtime import home
from runtime.settings import settings
from services import access
from services.caller import Caller, read_page, save
from services.database import Session, sql
from services.errors import NotFound

FIRST_ADMIN_FILE = "first-admin-link"
LIFETIMES = {
    "first": timedelta(days=30),
    "invitation": timedelta(days=7),
    "reset": timedelta(days=1),
    "sign-in": timedelta(minutes=15),
}


async def issue(db: Session, environment_id: int, kind: str, **values: Any) -> IssuedLink:
    await sql(db, "DELETE FROM links WHERE expires_at < now()")
    secret, expires_at = secrets.token_urlsafe(32), now() + LIFETIMES[kind]
    digest = access.token_digest(secret)
    await save(db, Link(environment_id=environment_id, kind=kind, digest=digest, expires_at=expires_at, **values))
    return IssuedLink(url=f"{settings().public_url.rstrip('/')}/link/{secret}", expires_at=expires_at)


async def issue_as(caller: Caller, kind: str, **values: Any) -> IssuedLink:
    await access.lock_rights(caller)
    issuer = {"token_id": caller.token_id, "issuer_id": caller.account_id}
    return await issue(caller.db, caller.environment_id, kind, **issuer, **values)


async def void_issued_by(db: Session, environment_id: int, account_id: int) -> None:
    query = "DELETE FROM links WHERE environment_id = :environment AND issuer_id = :account"
    await sql(db, query, environment=environment_id, account=account_id)


async def find(db: Session, secret: str, *kinds: str) -> Link:
    query = select(Link).where(Link.digest == access.token_digest(secret), Link.expires_at > now())
    link = (await db.exec(query.where(col(Link.kind).in_(kinds or LIFETIMES)).with_for_update())).first()
    if link is None:
        raise NotFound("This link was already used, or has expired. Ask for a new one.")
    return link


async def use(db: Session, secret: str, *kinds: str) -> Link:
    link = await find(db, secret, *kinds)
    await db.delete(link)
    await db.flush()
    return link


async def void_resets(db: Session, account_id: int) -> None:
    await sql(db, "DELETE FROM links WHERE kind = 'reset' AND account_id = :account", account=account_id)


async def environment_of(db: Session, link: Link) -> str:
    return (await db.get_one(Environment, link.environment_id)).name


async def invite(caller: Caller, request: NewInvitation) -> IssuedLink:
    return await issue_as(caller, "invitation", name=request.name, role=request.role)


async def list_invitations(caller: Caller, paging: Paging) -> Page[InvitationView]:
    query = caller.own(Link).where(Link.kind == "invitation", Link.expires_at > now())
    rows, cursor = await read_page(caller.db, query, Link.id, paging)
    return Page(items=[InvitationView.model_validate(row) for row in rows], next=cursor)


async def withdraw(caller: Caller, link_id: int) -> None:
    await caller.db.delete(await caller.get(Link, link_id))


async def sign_in_link(caller: Caller, page: str) -> IssuedLink:
    """Signs a browser in as the token, so it needs no account and opens nothing that the token could not."""
    link = await issue_as(caller, "sign-in")
    environment = quote((await access.identity(caller)).environment, safe="")
    link.url += "?" + urlencode({"next": f"/e/{environment}/{page.lstrip('/')}"}, safe="/")
    return link


async def offer_first_admin(db: Session) -> None:
    """While no account exists, keep a link in the home folder that makes the first one."""
    if (await db.exec(select(Account.id).limit(1))).first():
        await retire_first_admin(db)
        return
    first = (await db.exec(select(Environment).where(Environment.name == access.FIRST_ENVIRONMENT))).one()
    home.write(FIRST_ADMIN_FILE, (await issue(db, first.id, "first")).url + "\n")


async def retire_first_admin(db: Session) -> None:
    await sql(db, "DELETE FROM links WHERE kind = 'first'")
    home.path(FIRST_ADMIN_FILE).unlink(missing_ok=True)
