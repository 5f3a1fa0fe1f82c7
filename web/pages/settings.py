"""Settings: people, tokens and one's own account."""

from fastapi import Response
from fastapi.responses import RedirectResponse

from services.access import FIRST_ENVIRONMENT, list_tokens
from services.accounts import links, people
from web.visits import EVERYTHING, Visit, page_router

router = page_router("/settings")


@router.get("")
async def settings_home(visit: Visit) -> Response:
    return RedirectResponse(visit.url("settings", "people" if visit.can("admin") else "account"), 303)


@router.get("/people")
async def people_page(visit: Visit) -> Response:
    visit.require("admin")
    members = await people.list_people(visit.caller, visit.paging)
    invitations = await links.list_invitations(visit.caller, EVERYTHING)
    return visit.render("settings/people.html", people=members, invitations=invitations.items)


@router.get("/tokens")
async def tokens_page(visit: Visit) -> Response:
    visit.require("admin")
    tokens = await list_tokens(visit.caller, visit.paging)
    return visit.render("settings/tokens.html", tokens=tokens)


@router.get("/account")
async def account_page(visit: Visit) -> Response:
    return visit.render("settings/account.html", operator=visit.can("admin") and visit.environment == FIRST_ENVIRONMENT)
