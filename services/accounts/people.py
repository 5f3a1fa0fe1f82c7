"""Who belongs to an environment, in which role."""

from sqlmodel import select

from models.shapes.access import INCLUDED_ROLES
from models.shapes.accounts import IssuedLink, PersonView
from models.shapes.base import Page, Paging
from models.tables.access import Environment
from models.tables.accounts import Account, Membership
from services import access
from services.accounts import links
from services.caller import Caller, read_page
from services.database import Session
from services.errors import Conflict, Forbidden


async def admit(db: Session, environment_id: int, account_id: int, role: str) -> None:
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
    if (founder := await access.person_of(caller)) is not None:
        founded = (await caller.db.exec(select(Environment).where(Environment.name == environment))).one()
        await admit(caller.db, founded.id, founder, "admin")


async def _view(caller: Caller, membership: Membership) -> PersonView:
    account = await caller.db.get_one(Account, membership.account_id)
    tokens = len(await access.tokens_of(caller, account.id))
    return PersonView(**membership.model_dump(), name=account.name, email=account.email, tokens=tokens)


async def list_people(caller: Caller, paging: Paging) -> Page[PersonView]:
    rows, cursor = await read_page(caller.db, caller.own(Membership), Membership.id, paging)
    return Page(items=[await _view(caller, row) for row in rows], next=cursor)


async def get_person(caller: Caller, person: int, *, locked: bool = False) -> PersonView:
    if locked:
        await access.lock_rights(caller)
    return await _view(caller, await caller.get(Membership, person))


async def _someone_else(caller: Caller, person: int) -> Membership:
    await access.lock_rights(caller)
    membership = await caller.get(Membership, person)
    if membership.account_id == await access.person_of(caller):
        raise Conflict("Only another admin can do this to your own account.")
    return membership


async def change_role(caller: Caller, person: int, role: str) -> PersonView:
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
    for token in await access.tokens_of(caller, account_id):
        if token.role not in keeping:
            await access.revoke(caller.db, token)
    if "admin" not in keeping:
        await links.void_issued_by(caller.db, caller.environment_id, account_id)


async def reset_link(caller: Caller, person: int) -> IssuedLink:
    membership = await _someone_else(caller, person)
    await check_resettable(caller.db, caller.environment_id, membership.account_id)
    return await links.issue_as(caller, "reset", account_id=membership.account_id)


async def check_resettable(db: Session, environment_id: int, account_id: int) -> None:
    """Whoever holds a reset link can take the account, and with it the account's other environments."""
    if (await db.get_one(Environment, environment_id)).name == access.FIRST_ENVIRONMENT:
        return
    others = select(Membership).where(Membership.account_id == account_id, Membership.environment_id != environment_id)
    if (await db.exec(others.limit(1))).first():
        raise Forbidden(f"This person is in other environments too. Ask an admin of {access.FIRST_ENVIRONMENT!r}.")
