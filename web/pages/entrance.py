"""The pages outside any environment: signing in, and one-time links."""

import re

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from api.auth import Database, SignedIn
from services.accounts import links
from services.errors import Forbidden
from web.rendering import render
from web.visits import address, page_router

router = page_router(in_environment=False)


def _destination(request: Request, otherwise: str = "/") -> str:
    """Only a page of ours, so that a crafted link cannot lead elsewhere after signing in."""
    wanted = request.query_params.get("next", "")
    return wanted if re.fullmatch(r"/e/[^\\\s{}]*", wanted) else otherwise


@router.get("/")
async def front_door(visitor: SignedIn) -> Response:
    if not visitor.seats:
        raise Forbidden("You have no role in any environment. An admin can invite you.")
    return RedirectResponse(address("e", next(iter(visitor.seats)), "agents"), 303)


@router.get("/e/{environment}")
@router.get("/e/{environment}/")
async def environment_home(environment: str) -> Response:
    return RedirectResponse(address("e", environment, "agents"), 303)


@router.get("/sign-in")
async def sign_in(request: Request) -> Response:
    return render(request, "access/sign_in.html", None, {"destination": _destination(request)})


@router.get("/link/{secret}")
async def one_time_link(request: Request, db: Database, secret: str) -> Response:
    """Showing the page does not use the link up, since chat programs fetch links to preview them."""
    link = await links.find(db, secret)
    environment = await links.environment_of(db, link)
    destination = _destination(request, address("e", environment, "agents"))
    values = {"link": link, "secret": secret, "environment": environment, "destination": destination}
    return render(request, "access/link.html", None, values)
