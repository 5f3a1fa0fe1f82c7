"""The Review queue."""

from typing import Literal

from api.auth import Member, Reader
from api.exact import make_router
from api.params import Paged, PathId
from models.shapes.base import Page
from models.shapes.holds import Decision, HoldStatus, HoldView
from services import holds

router = make_router("Review queue", "/holds")


@router.get("")
async def list_holds(
    caller: Reader,
    paging: Paged,
    status: HoldStatus | Literal["all"] = "pending",
    agent: str | None = None,
    run: str | None = None,
) -> Page[HoldView]:
    """Oldest first."""
    return await holds.list_holds(caller, paging, None if status == "all" else status, agent, run)


@router.get("/{hold}")
async def get_hold(caller: Reader, hold: PathId) -> HoldView:
    return await holds.view(caller.db, await holds.find_hold(caller, hold))


@router.post("/{hold}/decide")
async def decide_hold(caller: Member, hold: PathId, body: Decision) -> HoldView:
    """Approve, reject or edit; the run then goes on. The first decision stands."""
    return await holds.view(caller.db, await holds.decide(caller, hold, body))
