"""Who belongs to an environment, in which role."""

from sqlmodel import select

from models.shapes.accounts import IssuedLink, PersonView
from models.shapes.base import Page, Paging
from models.tables.access import Environment
from models.tables.accounts import Account, Membership
from services import access
from services.accounts import links
from services.caller import Caller, read_page
from services.database import Session, sql
from services.errors import Conflict, Forbidden

_ADMIT = """
    INSERT INTO memberships (created_at, environment_id, account_id, role) VALUES (now(), :environment, :account, :role)
    ON CONFLICT DO NOTHING
"""


async def admit(db: Session, environment_id: int, account_id: int, role: str) -> None:
    """Someone who already belongs keeps their role, so an admin who tries an invitation is not demoted by it."""
    await sql(db, _ADMIT, environment=environment_id, account=account_id, role=role)


async def admit_founder(caller: Caller, environment: str) -> None:
    if caller.account_id is not None:
        founded = (await caller.db.exec(select(Environment).where(Environment.name == environment))).one()
        await admit(caller.db, founded.id, caller.account_id, "admin")


async def _view(db: Session, membership: Membership) -> PersonView:
    account = await db.get_one(Account, membership.account_id)
    return PersonView(**membership.model_dump(), name=account.name, email=account.email)


async def list_people(caller: Caller, paging: Paging) -> Page[PersonView]:
    rows, cursor = await read_page(caller.db, caller.own(Membership), Membership.id, paging)
    return Page(items=[await _view(caller.db, row) for row in rows], next=cursor)


async def _someone_else(caller: Caller, person: int) -> Membership:
    membership = await caller.get(Membership, person)
    if membership.account_id == caller.account_id:
        raise Conflict("Only another admin can do this to your own account.")
    return membership


async def change_role(caller: Caller, person: int, role: str) -> PersonView:
    membership = await _someone_else(caller, person)
    membership.role = role
    if role != "admin":
        await links.void_issued_by(caller.db, caller.environment_id, membership.account_id)
    return await _view(caller.db, membership)


async def remove(caller: Caller, person: int) -> None:
    membership = await _someone_else(caller, person)
    await links.void_issued_by(caller.db, caller.environment_id, membership.account_id)
    await caller.db.delete(membership)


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
