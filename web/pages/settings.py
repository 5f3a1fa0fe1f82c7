"""Settings: people, tokens and one's own account."""

from fastapi import Response
from fastapi.responses import RedirectResponse

from models.shapes.access import TokenView
from models.tables.access import Token
from services.access import FIRST_ENVIRONMENT
from services.accounts import links, people
from services.caller import page_of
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
    tokens = await page_of(visit.caller, Token, visit.paging, TokenView.model_validate)
    return visit.render("settings/tokens.html", tokens=tokens)


@router.get("/account")
async def account_page(visit: Visit) -> Response:
    return visit.render("settings/account.html", operator=visit.can("admin") and visit.environment == FIRST_ENVIRONMENT)
