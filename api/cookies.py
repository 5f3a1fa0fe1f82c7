"""The session cookie, and the defence against requests that another site forges."""

from fastapi import Request, Response

from runtime.settings import settings
from services.accounts.sessions import LIFETIME
from services.errors import Forbidden
from services.secrets import keyed_hash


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
