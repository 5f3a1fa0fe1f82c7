"""Who may call a route. Asking for one of these also opens the request's transaction."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from services import access
from services.caller import Caller
from services.database import Session, transaction
from services.errors import Forbidden, Unauthenticated


async def _transaction() -> AsyncIterator[Session]:
    async with transaction() as db:
        yield db


# The function's scope commits before the reply is sent, so a 2xx always means that it is stored.
Database = Annotated[Session, Depends(_transaction, scope="function")]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _caller(db: Database, bearer: Bearer) -> Caller:
    if bearer is None:
        raise Unauthenticated("Send a token in the header `Authorization: Bearer ...`.")
    return await access.authenticate(db, bearer.credentials)


Reader = Annotated[Caller, Depends(_caller)]


def _with_role(*roles: str) -> Any:
    async def check(caller: Reader) -> Caller:
        if caller.role not in roles:
            raise Forbidden(f"This needs the role {' or '.join(roles)}; yours is {caller.role}.")
        return caller

    return Depends(check)


Runner = Annotated[Caller, _with_role("builder", "member", "admin")]
Member = Annotated[Caller, _with_role("member", "admin")]
Admin = Annotated[Caller, _with_role("admin")]
