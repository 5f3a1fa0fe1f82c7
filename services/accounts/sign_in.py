"""Passwords, browser sessions, and every way to get a session."""

import asyncio
import secrets
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlmodel import select

from models.schemas.accounts import Credentials, Joining, PasswordChange, PasswordReset
from models.tables.accounts import Account, BrowserSession
from models.tables.base import now
from services.accounts import people
from services.accounts.tokens import token_digest
from services.core.caller import Caller, save
from services.core.database import Session, lock, sql, transaction
from services.core.errors import DomainError, Forbidden, Invalid, Unauthenticated
from services.core.secrets import keyed_hash

MOST_ATTEMPTS = 10
WINDOW_MINUTES = 15
_HASHER = PasswordHasher()
LIFETIME = timedelta(days=14)
_COUNT = """
    INSERT INTO password_attempts (key, count, since) VALUES (:key, 1, now())
    ON CONFLICT (key) DO UPDATE SET count = password_attempts.count + 1 RETURNING count
"""


class Throttled(DomainError):
    status = 429


async def hashed(password: str) -> str:
    return await asyncio.to_thread(_HASHER.hash, password)


async def count_attempt(email: str) -> None:
    """Call before `matches`. It commits by itself, since a wrong password rolls the request back."""
    async with transaction() as db:
        await sql(db, "DELETE FROM password_attempts WHERE since < :old", old=now() - timedelta(minutes=WINDOW_MINUTES))
        count = (await sql(db, _COUNT, key=keyed_hash("attempts", email))).scalar_one()
    if count > MOST_ATTEMPTS:
        raise Throttled(f"Too many wrong passwords. Try again in {WINDOW_MINUTES} minutes.")


async def forget_attempts(db: Session, email: str) -> None:
    await sql(db, "DELETE FROM password_attempts WHERE key = :key", key=keyed_hash("attempts", email))


async def matches(db: Session, account: Account | None, password: str) -> bool:
    """Takes as long without an account as with one, so that the time tells nobody which emails are known."""
    verified = await asyncio.to_thread(_verify, account.password_hash if account else None, password)
    if account is None or not verified:
        return False
    await forget_attempts(db, account.email)
    return True


def _verify(password_hash: str | None, password: str) -> bool:
    try:
        return _HASHER.verify(password_hash or _decoy(), password)
    except VerificationError:
        return False


@cache
def _decoy() -> str:
    return _HASHER.hash("")


_WHO = """
    SELECT coalesce(a.name, t.name), a.email, s.account_id, s.token_id
    FROM browser_sessions s
    LEFT JOIN accounts a ON a.id = s.account_id
    LEFT JOIN tokens t ON t.id = s.token_id
    WHERE s.digest = :digest AND s.expires_at > now() AND t.revoked_at IS NULL
"""
_SEATS = """
    SELECT e.name, e.id, held.role
    FROM (SELECT environment_id, role FROM memberships WHERE account_id = :account
          UNION ALL SELECT environment_id, role FROM tokens WHERE id = :token) held
    JOIN environments e ON e.id = held.environment_id ORDER BY e.id
"""


@dataclass(frozen=True)
class Seat:
    environment_id: int
    role: str


@dataclass(frozen=True)
class Visitor:
    """Whoever a browser is signed in as. One who came by a token's link has no account."""

    name: str
    email: str | None
    token_id: int | None
    account_id: int | None
    seats: dict[str, Seat]

    def caller(self, db: Session, environment: str) -> Caller:
        seat = self.seats.get(environment)
        if seat is None:
            raise Forbidden(f"You have no role in an environment named {environment!r}. Its admins can invite you.")
        return Caller(db, seat.environment_id, seat.role, self.name, self.token_id, self.account_id)


async def begin(db: Session, *, account_id: int | None = None, token_id: int | None = None) -> str:
    """The new session's secret, for the cookie."""
    await sql(db, "DELETE FROM browser_sessions WHERE expires_at < now()")
    secret = secrets.token_urlsafe(32)
    digest, expires_at = token_digest(secret), now() + LIFETIME
    await save(db, BrowserSession(digest=digest, account_id=account_id, token_id=token_id, expires_at=expires_at))
    return secret


async def visitor(db: Session, secret: str) -> Visitor:
    found = (await sql(db, _WHO, digest=token_digest(secret))).first()
    if found is None:
        raise Unauthenticated("You are signed out. Sign in again in another tab, then try once more here.")
    name, email, account_id, token_id = found
    rows = await sql(db, _SEATS, account=account_id, token=token_id)
    seats = {environment: Seat(*seat) for environment, *seat in rows}
    return Visitor(name, email, token_id, account_id, seats)


async def end_session(db: Session, secret: str) -> None:
    await sql(db, "DELETE FROM browser_sessions WHERE digest = :digest", digest=token_digest(secret))


async def end_all(db: Session, account_id: int) -> None:
    await sql(db, "DELETE FROM browser_sessions WHERE account_id = :account", account=account_id)


async def _account(db: Session, email: str) -> Account | None:
    return (await db.exec(select(Account).where(Account.email == email))).first()


async def with_password(db: Session, given: Credentials) -> str:
    await count_attempt(given.email)
    account = await _account(db, given.email)
    if not await matches(db, account, given.password) or account is None:
        raise Unauthenticated("The email or the password is wrong.")
    return await begin(db, account_id=account.id)


async def with_link(db: Session, secret: str) -> str:
    return await begin(db, token_id=(await people.use(db, secret, "sign-in")).token_id)


async def join(db: Session, given: Joining) -> str:
    await count_attempt(given.email)
    await lock(db, "accounts")
    link = await people.use(db, given.link, "invitation", "first")
    account = await _account(db, given.email)
    if account is None:
        name, password_hash = given.name or given.email, await hashed(given.password)
        account = await save(db, Account(email=given.email, name=name, password_hash=password_hash))
        await forget_attempts(db, given.email)
        await people.retire_first_admin(db)
    elif not await matches(db, account, given.password):
        raise Invalid("This email already has an account. Give that account's password.", "password")
    await people.admit(db, link.environment_id, account.id, link.role)
    return await begin(db, account_id=account.id)


async def reset_password(db: Session, given: PasswordReset) -> str:
    link = await people.use(db, given.link, "reset")
    account = await db.get_one(Account, link.account_id)
    await people.check_resettable(db, link.environment_id, account.id)
    return await _set_password(db, account, given.password)


async def change_password(db: Session, visitor: Visitor, given: PasswordChange) -> str:
    if visitor.email is None:
        raise Forbidden("You signed in with a token's link, so you have no password.")
    await count_attempt(visitor.email)
    account = await db.get_one(Account, visitor.account_id)
    if not await matches(db, account, given.current):
        raise Invalid("This is not your current password.", "current")
    return await _set_password(db, account, given.password)


async def _set_password(db: Session, account: Account, password: str) -> str:
    account.password_hash = await hashed(password)
    await forget_attempts(db, account.email)
    await end_all(db, account.id)
    await people.void_resets(db, account.id)
    return await begin(db, account_id=account.id)
