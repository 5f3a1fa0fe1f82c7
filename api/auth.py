"""Who may call a route. Asking for one of these also opens the request's transaction."""

from collections.abc import AsyncIterator
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from api import cookies
from services import access
from services.accounts import sessions
from services.caller import Caller
from services.database import Session, transaction
from services.errors import Forbidden, Unauthenticated


async def _transaction() -> AsyncIterator[Session]:
    async with transaction() as db:
        yield db


# The function's scope commits before the reply is sent, so a 2xx always means that it is stored.
Database = Annotated[Session, Depends(_transaction, scope="function")]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _visitor(request: Request, db: Database) -> sessions.Visitor:
    await cookies.refuse_forgery(request)
    return await sessions.visitor(db, cookies.read(request))


SignedIn = Annotated[sessions.Visitor, Depends(_visitor)]


async def _caller(request: Request, db: Database, bearer: Bearer) -> Caller:
    """A token names its environment. A browser may have several, so it says which: in a header, or a link's query."""
    if bearer is not None:
        return await access.authenticate(db, bearer.credentials)
    environment = unquote(request.headers.get("Shipworthy-Environment", "")) or request.query_params.get("environment")
    if environment:
        return (await _visitor(request, db)).caller(db, environment)
    raise Unauthenticated("Send a token in the header `Authorization: Bearer ...`.")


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
