"""People, invitations and sign-in links."""

from api.auth import Admin, Bearer
from api.exact import make_router
from api.params import Paged, PathId
from api.preconditions import edits
from models.shapes.accounts import InvitationView, IssuedLink, NewInvitation, NewSignInLink, PersonView, RoleChange
from models.shapes.base import Page
from services.accounts import links, people
from services.caller import Caller
from services.errors import Forbidden

router = make_router("People")


@router.get("/people")
async def list_people(caller: Admin, paging: Paged) -> Page[PersonView]:
    return await people.list_people(caller, paging)


@router.get("/people/{person}")
async def get_person(caller: Admin, person: PathId) -> PersonView:
    return await people.get_person(caller, person)


async def _person(caller: Caller, person: int) -> PersonView:
    return await people.get_person(caller, person, locked=True)


@router.patch("/people/{person}")
@edits(_person, locks=None)
async def change_role(caller: Admin, person: PathId, body: RoleChange) -> PersonView:
    return await people.change_role(caller, person, body.role)


@router.delete("/people/{person}", status_code=204)
@edits(_person, locks=None)
async def remove_person(caller: Admin, person: PathId) -> None:
    await people.remove(caller, person)


@router.post("/people/{person}/reset-link", status_code=201)
async def create_reset_link(caller: Admin, person: PathId) -> IssuedLink:
    """A link with which the person chooses a new password."""
    return await people.reset_link(caller, person)


@router.post("/invitations", status_code=201)
async def invite(caller: Admin, body: NewInvitation) -> IssuedLink:
    return await links.invite(caller, body)


@router.get("/invitations")
async def list_invitations(caller: Admin, paging: Paged) -> Page[InvitationView]:
    return await links.list_invitations(caller, paging)


@router.delete("/invitations/{invitation}", status_code=204)
async def withdraw_invitation(caller: Admin, invitation: PathId) -> None:
    await links.withdraw(caller, invitation)


@router.post("/sign-in-links", status_code=201)
async def create_sign_in_link(caller: Admin, bearer: Bearer, body: NewSignInLink | None = None) -> IssuedLink:
    """A link that signs a browser in as this token. Revoking the token signs it out."""
    if bearer is None:
        raise Forbidden("Only a token can ask for a sign-in link.")
    return await links.sign_in_link(caller, body.page if body else "")
