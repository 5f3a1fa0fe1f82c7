"""Every way to get a session. Each returns its secret."""

from sqlmodel import select

from models.shapes.accounts import Credentials, Joining, PasswordChange, PasswordReset
from models.tables.accounts import Account
from services.accounts import links, passwords, people, sessions
from services.caller import save
from services.database import Session, lock
from services.errors import Forbidden, Invalid, Unauthenticated


async def _account(db: Session, email: str) -> Account | None:
    return (await db.exec(select(Account).where(Account.email == email))).first()


async def with_password(db: Session, given: Credentials) -> str:
    await passwords.count_attempt(given.email)
    account = await _account(db, given.email)
    if not await passwords.matches(db, account, given.password) or account is None:
        raise Unauthenticated("The email or the password is wrong.")
    return await sessions.begin(db, account_id=account.id)


async def with_link(db: Session, secret: str) -> str:
    return await sessions.begin(db, token_id=(await links.use(db, secret, "sign-in")).token_id)


async def join(db: Session, given: Joining) -> str:
    await passwords.count_attempt(given.email)
    await lock(db, "accounts")
    link = await links.use(db, given.link, "invitation", "first")
    account = await _account(db, given.email)
    if account is None:
        name, password_hash = given.name or given.email, await passwords.hashed(given.password)
        account = await save(db, Account(email=given.email, name=name, password_hash=password_hash))
        await passwords.forget_attempts(db, given.email)
        await links.retire_first_admin(db)
    elif not await passwords.matches(db, account, given.password):
        raise Invalid("This email already has an account. Give that account's password.", "password")
    await people.admit(db, link.environment_id, account.id, link.role)
    return await sessions.begin(db, account_id=account.id)


async def reset_password(db: Session, given: PasswordReset) -> str:
    link = await links.use(db, given.link, "reset")
    account = await db.get_one(Account, link.account_id)
    await people.check_resettable(db, link.environment_id, account.id)
    return await _set_password(db, account, given.password)


async def change_password(db: Session, visitor: sessions.Visitor, given: PasswordChange) -> str:
    if visitor.email is None:
        raise Forbidden("You signed in with a token's link, so you have no password.")
    await passwords.count_attempt(visitor.email)
    account = await db.get_one(Account, visitor.account_id)
    if not await passwords.matches(db, account, given.current):
        raise Invalid("This is not your current password.", "current")
    return await _set_password(db, account, given.password)


async def _set_password(db: Session, account: Account, password: str) -> str:
    account.password_hash = await passwords.hashed(password)
    await passwords.forget_attempts(db, account.email)
    await sessions.end_all(db, account.id)
    await links.void_resets(db, account.id)
    return await sessions.begin(db, account_id=account.id)
