"""Environments, and the tokens that open them."""

import hashlib
import os
import secrets
from collections.abc import Sequence
from pathlib import Path

from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from models.enums import Role
from models.schemas.accounts import CreatedEnvironment, Identity, IssuedToken, NewToken, TokenView
from models.schemas.base import Page, Paging
from models.tables.accounts import Account, Environment, Token
from models.tables.base import now
from services.core.caller import Caller, read_page, save
from services.core.database import Session, lock, sql
from services.core.errors import Conflict, Forbidden, Unauthenticated

FIRST_ENVIRONMENT = "default"


def token_digest(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


async def authenticate(db: Session, token: str) -> Caller:
    query = "SELECT environment_id, role, name, id FROM tokens WHERE digest = :digest AND revoked_at IS NULL"
    found = (await sql(db, query, digest=token_digest(token))).first()
    if found is None:
        raise Unauthenticated("This token is unknown or was revoked.")
    return Caller(db, *found)


async def identity(caller: Caller) -> Identity:
    environment = await caller.db.get_one(Environment, caller.environment_id)
    return Identity(name=caller.name, role=caller.role, environment=environment.name)


async def person_of(caller: Caller) -> int | None:
    """The account that is acting: the one signed in, or the token's owner. A token such as the first has none."""
    if caller.token_id is None:
        return caller.account_id
    return (await caller.db.get_one(Token, caller.token_id)).owner_id


async def lock_rights(caller: Caller) -> None:
    """Lock the environment's rights, so that an admin who is being removed cannot slip in a new token."""
    await lock(caller.db, f"tokens {caller.environment_id}")
    query = """
        SELECT role FROM tokens WHERE id = :token AND revoked_at IS NULL
        UNION ALL SELECT role FROM memberships WHERE account_id = :account AND environment_id = :environment
    """
    who = {"token": caller.token_id, "account": caller.account_id, "environment": caller.environment_id}
    if (await sql(caller.db, query, **who)).scalar() != "admin":
        raise Forbidden("You are no longer an admin of this environment.")


async def issue_token(caller: Caller, request: NewToken) -> IssuedToken:
    await lock_rights(caller)
    return await _issue(caller.db, caller.environment_id, request.name, request.role, await person_of(caller))


async def _issue(db: Session, environment_id: int, name: str, role: Role, owner_id: int | None = None) -> IssuedToken:
    token = f"sw_{secrets.token_urlsafe(32)}"
    row = Token(environment_id=environment_id, name=name, role=role, digest=token_digest(token), owner_id=owner_id)
    return IssuedToken(token=token, **dict(await _view(db, await save(db, row))))


async def _view(db: Session, token: Token) -> TokenView:
    owner = None if token.owner_id is None else (await db.get_one(Account, token.owner_id)).email
    return TokenView(**token.model_dump(), owner=owner)


async def list_tokens(caller: Caller, paging: Paging) -> Page[TokenView]:
    rows, cursor = await read_page(caller.db, caller.own(Token), Token.id, paging)
    return Page(items=[await _view(caller.db, row) for row in rows], next=cursor)


def _working_tokens(caller: Caller) -> SelectOfScalar[Token]:
    return caller.own(Token).where(col(Token.revoked_at).is_(None))


async def tokens_of(caller: Caller, account_id: int) -> Sequence[Token]:
    """A person's working tokens in the caller's environment."""
    return (await caller.db.exec(_working_tokens(caller).where(Token.owner_id == account_id))).all()


async def revoke_token(caller: Caller, token_id: int) -> TokenView:
    await lock_rights(caller)
    token = await caller.get(Token, token_id)
    admins = (await caller.db.exec(_working_tokens(caller).where(Token.role == "admin").limit(2))).all()
    if [each.id for each in admins] == [token.id]:
        raise Conflict("This is the environment's last admin token. Make another one first.")
    await revoke(caller.db, token)
    return await _view(caller.db, token)


async def revoke(db: Session, token: Token) -> None:
    """The links that it made end with it."""
    token.revoked_at = token.revoked_at or now()
    await sql(db, "DELETE FROM links WHERE token_id = :token", token=token.id)


async def require_operator(caller: Caller) -> None:
    """For what concerns the whole installation."""
    if (await identity(caller)).environment != FIRST_ENVIRONMENT:
        raise Forbidden(f"This is only for the {FIRST_ENVIRONMENT!r} environment.")


async def environment_ids(db: Session) -> list[int]:
    return list(await db.exec(select(Environment.id)))


async def create_environment(caller: Caller, name: str) -> CreatedEnvironment:
    await require_operator(caller)
    await lock(caller.db, "environments")
    if (await caller.db.exec(select(Environment).where(Environment.name == name))).first():
        raise Conflict(f"The environment {name!r} already exists. Choose another name.", "name")
    return await _create(caller.db, name, await person_of(caller))


async def _create(db: Session, name: str, owner_id: int | None = None) -> CreatedEnvironment:
    environment = await save(db, Environment(name=name))
    return CreatedEnvironment(name=name, token=(await _issue(db, environment.id, "admin", "admin", owner_id)).token)


async def ensure_first_token(db: Session, path: Path) -> None:
    """Make the first environment, and keep an admin token of it in `path`. Deleting the file gets a new one."""
    await lock(db, "environments")
    first = (await db.exec(select(Environment).where(Environment.name == FIRST_ENVIRONMENT))).first()
    if first is None:
        _write_private(path, (await _create(db, FIRST_ENVIRONMENT)).token)
    elif not (await db.exec(select(Token).where(Token.digest == token_digest(_read(path))))).first():
        _write_private(path, (await _issue(db, first.id, "admin", "admin")).token)


def _read(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""


def _write_private(path: Path, content: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = path.with_suffix(".new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
    draft.replace(path)
