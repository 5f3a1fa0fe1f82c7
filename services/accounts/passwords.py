"""Hashing passwords, and slowing down those who guess them."""

import asyncio
from datetime import timedelta
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from models.tables.accounts import Account
from models.tables.base import now
from services.database import Session, sql, transaction
from services.errors import Refusal
from services.secrets import keyed_hash

MOST_ATTEMPTS = 10
WINDOW_MINUTES = 15
_HASHER = PasswordHasher()
_COUNT = """
    INSERT INTO password_attempts (key, count, since) VALUES (:key, 1, now())
    ON CONFLICT (key) DO UPDATE SET count = password_attempts.count + 1 RETURNING count
"""


class Throttled(Refusal):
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
