"""Tokens and environments."""

from api.auth import Admin, Reader
from api.exact import make_router
from api.params import Paged, PathId
from models.shapes.access import CreatedEnvironment, Identity, IssuedToken, NewEnvironment, NewToken, TokenView
from models.shapes.base import Page
from services import access
from services.accounts import people

router = make_router("Access")


@router.get("/me")
async def who_am_i(caller: Reader) -> Identity:
    return await access.identity(caller)


@router.post("/tokens", status_code=201)
async def create_token(caller: Admin, body: NewToken) -> IssuedToken:
    return await access.issue_token(caller, body)


@router.get("/tokens")
async def list_tokens(caller: Admin, paging: Paged) -> Page[TokenView]:
    return await access.list_tokens(caller, paging)


@router.delete("/tokens/{token_id}")
async def revoke_token(caller: Admin, token_id: PathId) -> TokenView:
    return await access.revoke_token(caller, token_id)


@router.post("/environments", status_code=201)
async def create_environment(caller: Admin, body: NewEnvironment) -> CreatedEnvironment:
    """For admins of the `default` environment. The new one shares nothing with it."""
    created = await access.create_environment(caller, body.name)
    await people.admit_founder(caller, body.name)
    return created
