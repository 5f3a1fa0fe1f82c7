"""Signing in, and settings: people, tokens, one's own account, webhooks and models."""

import re
from datetime import UTC, datetime, timedelta
from typing import get_args

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from api.auth import Database, SignedIn
from models.schemas.production import MetricsQuery
from models.schemas.webhooks import Event, NewWebhook
from models.tables.agents import Model
from services.accounts import people
from services.accounts.tokens import FIRST_ENVIRONMENT, list_tokens
from services.agents import registry
from services.core.caller import page_of
from services.core.errors import Forbidden
from services.production import metrics
from services.webhooks import subscriptions
from web.visits import EVERYTHING, Visit, address, page_router, render

entrance_router = page_router(in_environment=False)


def _destination(request: Request, otherwise: str = "/") -> str:
    """Only a page of ours, so that a crafted link cannot lead elsewhere after signing in."""
    wanted = request.query_params.get("next", "")
    return wanted if re.fullmatch(r"/e/[^\\\s{}]*", wanted) else otherwise


@entrance_router.get("/")
async def front_door(visitor: SignedIn) -> Response:
    if not visitor.seats:
        raise Forbidden("You have no role in any environment. An admin can invite you.")
    return RedirectResponse(address("e", next(iter(visitor.seats)), "agents"), 303)


@entrance_router.get("/e/{environment}")
@entrance_router.get("/e/{environment}/")
async def environment_home(environment: str) -> Response:
    return RedirectResponse(address("e", environment, "agents"), 303)


@entrance_router.get("/sign-in")
async def sign_in(request: Request) -> Response:
    return render(request, "access/sign_in.html", None, {"destination": _destination(request)})


@entrance_router.get("/link/{secret}")
async def one_time_link(request: Request, db: Database, secret: str) -> Response:
    """Showing the page does not use the link up, since chat programs fetch links to preview them."""
    link = await people.find(db, secret)
    environment = await people.environment_of(db, link)
    destination = _destination(request, address("e", environment, "agents"))
    values = {"link": link, "secret": secret, "environment": environment, "destination": destination}
    return render(request, "access/link.html", None, values)


router = page_router("/settings")


@router.get("")
async def settings_home(visit: Visit) -> Response:
    return RedirectResponse(visit.url("settings", "people" if visit.can("admin") else "account"), 303)


@router.get("/people")
async def people_page(visit: Visit) -> Response:
    visit.require("admin")
    members = await people.list_people(visit.caller, visit.paging)
    invitations = await people.list_invitations(visit.caller, EVERYTHING)
    return visit.render("settings/people.html", people=members, invitations=invitations.items)


@router.get("/tokens")
async def tokens_page(visit: Visit) -> Response:
    visit.require("admin")
    tokens = await list_tokens(visit.caller, visit.paging)
    return visit.render("settings/tokens.html", tokens=tokens)


@router.get("/account")
async def account_page(visit: Visit) -> Response:
    return visit.render("settings/account.html", operator=visit.can("admin") and visit.environment == FIRST_ENVIRONMENT)


webhooks_router = page_router("/settings/webhooks")


@webhooks_router.get("")
async def webhooks_page(visit: Visit, webhook: str | None = None) -> Response:
    visit.require("admin")
    deliveries = (
        None if webhook is None else await subscriptions.list_deliveries(visit.caller, webhook, None, visit.paging)
    )
    return visit.render(
        "settings/webhooks.html",
        webhooks=(await subscriptions.list_webhooks(visit.caller, EVERYTHING)).items,
        events=get_args(Event),
        usual_events=NewWebhook.model_fields["events"].default,
        opened=webhook,
        deliveries=deliveries,
    )


models_router = page_router("/models")


@models_router.get("")
async def models_page(visit: Visit, model: str | None = None) -> Response:
    caller = visit.caller
    month = await metrics.read_metrics(caller, MetricsQuery(since=datetime.now(UTC) - timedelta(days=30)))
    return visit.render(
        "models.html",
        models=await page_of(caller, Model, visit.paging, registry.view),
        usage=month.by_model,
        opened=registry.view(await caller.find(Model, model)) if model and visit.can("admin") else None,
    )
