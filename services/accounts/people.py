"""Who belongs to an environment, in which role, and the one-time links that invite them or sign them in."""

import secrets
from datetime import timedelta
from typing import Any
from urllib.parse import quote, urlencode

from sqlmodel import col, select

from models.enums import LinkKind, Role
from models.schemas.accounts import INCLUDED_ROLES, InvitationView, IssuedLink, NewInvitation, PersonView
from models.schemas.base import Page, Paging
from models.tables.accounts import Account, Environment, Link, Membership
from models.tables.base import now
from runtime import home
from runtime.settings import settings
from services.accounts.tokens import (
    FIRST_ENVIRONMENT,
    identity,
    lock_rights,
    person_of,
    revoke,
    token_digest,
    tokens_of,
)
from services.core.caller import Caller, read_page, save
from services.core.database import Session, sql
from services.core.errors import Conflict, Forbidden, NotFound

FIRST_ADMIN_FILE = "first-admin-link"
LIFETIMES = {
    "first": timedelta(days=30),
    "invitation": timedelta(days=7),
    "reset": timedelta(days=1),
    "sign-in": timedelta(minutes=15),
}


async def issue(db: Session, environment_id: int, kind: LinkKind, **values: Any) -> IssuedLink:
    await sql(db, "DELETE FROM links WHERE expires_at < now()")
    secret, expires_at = secrets.token_urlsafe(32), now() + LIFETIMES[kind]
    digest = token_digest(secret)
    await save(db, Link(environment_id=environment_id, kind=kind, digest=digest, expires_at=expires_at, **values))
    return IssuedLink(url=f"{settings().public_url.rstrip('/')}/link/{secret}", expires_at=expires_at)


async def issue_as(caller: Caller, kind: LinkKind, **values: Any) -> IssuedLink:
    await lock_rights(caller)
    issuer = {"token_id": caller.token_id, "issuer_id": caller.account_id}
    return await issue(caller.db, caller.environment_id, kind, **issuer, **values)


async def void_issued_by(db: Session, environment_id: int, account_id: int) -> None:
    query = "DELETE FROM links WHERE environment_id = :environment AND issuer_id = :account"
    await sql(db, query, environment=environment_id, account=account_id)


async def find(db: Session, secret: str, *kinds: str) -> Link:
    query = select(Link).where(Link.digest == token_digest(secret), Link.expires_at > now())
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
    query = caller.own(Link).where(Link.kind == "invitation", Link.id == link_id)
    if (invitation := (await caller.db.exec(query)).first()) is None:
        raise NotFound(f"There is no invitation with id {link_id}.")
    await caller.db.delete(invitation)


async def sign_in_link(caller: Caller, page: str) -> IssuedLink:
    """Signs a browser in as the token, so it needs no account and opens nothing that the token could not."""
    link = await issue_as(caller, "sign-in")
    environment = quote((await identity(caller)).environment, safe="")
    link.url += "?" + urlencode({"next": f"/e/{environment}/{page.lstrip('/')}"}, safe="/")
    return link


async def offer_first_admin(db: Session) -> None:
    """While no account exists, keep a link in the home folder that makes the first one."""
    if (await db.exec(select(Account.id).limit(1))).first():
        await retire_first_admin(db)
        return
    first = (await db.exec(select(Environment).where(Environment.name == FIRST_ENVIRONMENT))).one()
    home.write(FIRST_ADMIN_FILE, (await issue(db, first.id, "first")).url + "\n")


async def retire_first_admin(db: Session) -> None:
    await sql(db, "DELETE FROM links WHERE kind = 'first'")
    home.path(FIRST_ADMIN_FILE).unlink(missing_ok=True)


async def admit(db: Session, environment_id: int, account_id: int, role: Role) -> None:
    """Give the account exactly this role. It refuses to take rights away, as from an admin who tries an invitation."""
    query = select(Membership).filter_by(environment_id=environment_id, account_id=account_id).with_for_update()
    membership = (await db.exec(query)).first()
    if membership is None:
        db.add(Membership(environment_id=environment_id, account_id=account_id, role=role))
    elif membership.role in INCLUDED_ROLES[role]:
        membership.role = role
    else:
        raise Conflict(
            f"You already have the role {membership.role} here, and would lose rights as {role}. "
            "Sign in instead, or ask an admin to change your role. The invitation is still unused."
        )


async def admit_founder(caller: Caller, environment: str) -> None:
    if (founder := await person_of(caller)) is not None:
        founded = (await caller.db.exec(select(Environment).where(Environment.name == environment))).one()
        await admit(caller.db, founded.id, founder, "admin")


async def _view(caller: Caller, membership: Membership) -> PersonView:
    account = await caller.db.get_one(Account, membership.account_id)
    tokens = len(await tokens_of(caller, account.id))
    return PersonView(**membership.model_dump(), name=account.name, email=account.email, tokens=tokens)


async def list_people(caller: Caller, paging: Paging) -> Page[PersonView]:
    rows, cursor = await read_page(caller.db, caller.own(Membership), Membership.id, paging)
    return Page(items=[await _view(caller, row) for row in rows], next=cursor)


async def get_person(caller: Caller, person: int, *, locked: bool = False) -> PersonView:
    if locked:
        await lock_rights(caller)
    return await _view(caller, await caller.get(Membership, person))


async def _someone_else(caller: Caller, person: int) -> Membership:
    await lock_rights(caller)
    membership = await caller.get(Membership, person)
    if membership.account_id == await person_of(caller):
        raise Conflict("Only another admin can do this to your own account.")
    return membership


async def change_role(caller: Caller, person: int, role: Role) -> PersonView:
    membership = await _someone_else(caller, person)
    membership.role = role
    await _withdraw_rights(caller, membership.account_id, keeping=INCLUDED_ROLES[role])
    return await _view(caller, membership)


async def remove(caller: Caller, person: int) -> None:
    membership = await _someone_else(caller, person)
    await _withdraw_rights(caller, membership.account_id, keeping=set())
    await caller.db.delete(membership)


async def _withdraw_rights(caller: Caller, account_id: int, *, keeping: set[str]) -> None:
    """End the person's tokens and links that give more than the roles that they keep."""
    for token in await tokens_of(caller, account_id):
        if token.role not in keeping:
            await revoke(caller.db, token)
    if "admin" not in keeping:
        await void_issued_by(caller.db, caller.environment_id, account_id)


async def reset_link(caller: Caller, person: int) -> IssuedLink:
    membership = await _someone_else(caller, person)
    await check_resettable(caller.db, caller.environment_id, membership.account_id)
    return await issue_as(caller, "reset", account_id=membership.account_id)


async def check_resettable(db: Session, environment_id: int, account_id: int) -> None:
    """Whoever holds a reset link can take the account, and with it the account's other environments."""
    if (await db.get_one(Environment, environment_id)).name == FIRST_ENVIRONMENT:
        return
    others = select(Membership).where(Membership.account_id == account_id, Membership.environment_id != environment_id)
    if (await db.exec(others.limit(1))).first():
        raise Forbidden(f"This person is in other environments too. Ask an admin of {FIRST_ENVIRONMENT!r}.")
