"""Browser sessions, and what each may open."""

import secrets
from dataclasses import dataclass
from datetime import timedelta

from models.tables.accounts import BrowserSession
from models.tables.base import now
from services.access import token_digest
from services.caller import Caller, save
from services.database import Session, sql
from services.errors import Forbidden, Unauthenticated

LIFETIME = timedelta(days=14)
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


async def end(db: Session, secret: str) -> None:
    await sql(db, "DELETE FROM browser_sessions WHERE digest = :digest", digest=token_digest(secret))


async def end_all(db: Session, account_id: int) -> None:
    await sql(db, "DELETE FROM browser_sessions WHERE account_id = :account", account=account_id)
