"""Who may call a route: a token, a browser's session cookie, or an agent with its gateway token.

Asking for one of these also opens the request's transaction.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from runtime.settings import settings
from services.accounts import sign_in, tokens
from services.accounts.sign_in import LIFETIME
from services.core.caller import Caller
from services.core.database import Session, transaction
from services.core.errors import Forbidden, Unauthenticated
from services.core.secrets import keyed_hash
from services.core.shares import current_user
from services.gateway import attempts

_bearer = HTTPBearer(auto_error=False)
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


def _name() -> str:
    # Browsers share cookies between a host's ports, so each installation has a name of its own.
    return f"shipworthy_{keyed_hash('cookie name', '')[:8]}"


def read(request: Request) -> str:
    return request.cookies.get(_name(), "")


def reply_with(request: Request, secret: str) -> Response:
    """An empty reply that sets the cookie, or clears it when `secret` is empty."""
    schemes = (request.url.scheme, request.headers.get("X-Forwarded-Proto"), settings().public_url.partition(":")[0])
    age = int(LIFETIME.total_seconds()) if secret else 0
    response = Response(status_code=204)
    response.set_cookie(_name(), secret, max_age=age, secure="https" in schemes, httponly=True, samesite="lax")
    return response


async def refuse_forgery(request: Request) -> None:
    """Another origin's page cannot add a header without asking first, and we answer no such preflight."""
    if request.method in ("GET", "HEAD"):
        return
    if (
        "X-Requested-With" not in request.headers
        or request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
    ):
        raise Forbidden("A browser may write only from Shipworthy's own pages, with the header `X-Requested-With`.")


def _note_user(request: Request) -> None:
    """Those who send neither a token nor a cookie count as one user."""
    current_user.set(request.headers.get("Authorization") or read(request))


async def _transaction(request: Request) -> AsyncIterator[Session]:
    _note_user(request)
    async with transaction() as db:
        yield db


# The function's scope commits before the reply is sent, so a 2xx always means that it is stored.
Database = Annotated[Session, Depends(_transaction, scope="function")]


async def _visitor(request: Request, db: Database) -> sign_in.Visitor:
    await refuse_forgery(request)
    return await sign_in.visitor(db, read(request))


SignedIn = Annotated[sign_in.Visitor, Depends(_visitor)]


async def _identified(request: Request, db: Database, bearer: Bearer) -> Caller:
    """A token names its environment. A browser may have several, so it says which: in a header, or a link's query."""
    if bearer is not None:
        return await tokens.authenticate(db, bearer.credentials)
    environment = unquote(request.headers.get("Shipworthy-Environment", "")) or request.query_params.get("environment")
    if environment:
        return (await _visitor(request, db)).caller(db, environment)
    raise Unauthenticated("Send a token in the header `Authorization: Bearer ...`.")


async def _caller(request: Request, db: Database, bearer: Bearer) -> Caller:
    return replace(await _identified(request, db, bearer), finds_deleted=request.method in ("GET", "DELETE"))


Reader = Annotated[Caller, Depends(_caller)]


@dataclass(frozen=True)
class _Role:
    roles: tuple[str, ...]

    async def __call__(self, caller: Reader) -> Caller:
        if caller.role not in self.roles:
            raise Forbidden(f"This needs the role {' or '.join(self.roles)}; yours is {caller.role}. Ask an admin.")
        return caller


Runner = Annotated[Caller, Depends(_Role(("builder", "member", "admin")))]
Member = Annotated[Caller, Depends(_Role(("member", "admin")))]
Admin = Annotated[Caller, Depends(_Role(("admin",)))]


async def _gateway_token(bearer: Bearer) -> str:
    if bearer is None:
        raise Unauthenticated("Send `context.gateway.token` in the header `Authorization: Bearer ...`.")
    attempts.read_token(bearer.credentials)
    return bearer.credentials


# One that we signed, whose attempt may be over.
GatewayToken = Annotated[str, Depends(_gateway_token)]


async def _attempt(db: Database, token: GatewayToken) -> attempts.Attempt:
    return await attempts.authenticate(db, token)


CurrentAttempt = Annotated[attempts.Attempt, Depends(_attempt)]


def admission(annotations: Iterable[Any]) -> Callable[[Request], Awaitable[None]] | None:
    """For a route with these parameters, a check of its caller that needs no body. None if it asks for no token.

    FastAPI reads and parses a body before it looks at any dependency, so this runs ahead of it.
    """
    asked = (getattr(extra, "dependency", None) for each in annotations for extra in getattr(each, "__metadata__", ()))
    who = next((each for each in asked if each in (_caller, _attempt, _gateway_token) or isinstance(each, _Role)), None)

    async def admit(request: Request) -> None:
        _note_user(request)
        bearer = await _bearer(request)
        async with transaction() as db:
            if who is _gateway_token:
                await _gateway_token(bearer)
            elif who is _attempt:
                await _attempt(db, await _gateway_token(bearer))
            else:
                caller = await _caller(request, db, bearer)
                if isinstance(who, _Role):
                    await who(caller)

    return admit if who else None
