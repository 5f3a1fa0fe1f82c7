"""Environments and tokens."""

import hashlib
import os
import secrets
from pathlib import Path

from sqlmodel import col, select

from models.shapes.access import CreatedEnvironment, Identity, IssuedToken, NewToken, TokenView
from models.tables.access import Environment, Token
from models.tables.base import now
from services.caller import Caller, save
from services.database import Session, lock, sql
from services.errors import Conflict, Forbidden, Unauthenticated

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


async def issue_token(caller: Caller, request: NewToken) -> IssuedToken:
    return await _issue(caller.db, caller.environment_id, request.name, request.role)


async def _issue(db: Session, environment_id: int, name: str, role: str) -> IssuedToken:
    token = f"sw_{secrets.token_urlsafe(32)}"
    row = await save(db, Token(environment_id=environment_id, name=name, role=role, digest=token_digest(token)))
    return IssuedToken(token=token, **dict(TokenView.model_validate(row)))


async def revoke_token(caller: Caller, token_id: int) -> TokenView:
    await lock(caller.db, f"tokens {caller.environment_id}")
    token = await caller.get(Token, token_id)
    others = caller.own(Token).where(Token.role == "admin", col(Token.revoked_at).is_(None), Token.id != token.id)
    if not (await caller.db.exec(others.limit(1))).first():
        raise Conflict("This is the environment's last admin token. Make another one first.")
    token.revoked_at = token.revoked_at or now()
    await sql(caller.db, "DELETE FROM links WHERE token_id = :token", token=token.id)
    return TokenView.model_validate(token)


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
        raise Conflict(f"The environment {name!r} already exists.", "name")
    return await _create(caller.db, name)


async def _create(db: Session, name: str) -> CreatedEnvironment:
    environment = await save(db, Environment(name=name))
    return CreatedEnvironment(name=name, token=(await _issue(db, environment.id, "admin", "admin")).token)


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
