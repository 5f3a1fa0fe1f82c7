"""Rollouts."""

from typing import Annotated

from fastapi import Query

from api.auth import Admin, Reader
from api.routes import Paged, edits, make_router
from models.schemas.base import Page
from models.schemas.rollouts import NewRollout, RolloutChange, RolloutView
from services.core.caller import Caller
from services.releases import rollout_records, rollouts

router = make_router("Rollouts")


@router.post("/agents/{agent}/rollouts", status_code=201)
async def start_rollout(caller: Admin, agent: str, body: NewRollout) -> RolloutView:
    """Gives a candidate a share of production, until it is shown to be worse or to be within `max_drop`."""
    return await rollout_records.view(caller.db, await rollouts.start(caller, agent, body))


@router.get("/agents/{agent}/rollouts")
async def list_rollouts_of_agent(caller: Reader, agent: str, paging: Paged) -> Page[RolloutView]:
    """Newest first."""
    return await rollout_records.list_rollouts(caller, paging, agent)


@router.get("/rollouts")
async def list_rollouts(caller: Reader, paging: Paged) -> Page[RolloutView]:
    """Newest first."""
    return await rollout_records.list_rollouts(caller, paging)


@router.get("/rollouts/{rollout}")
async def get_rollout(caller: Reader, rollout: str, wait: Annotated[float, Query(ge=0, le=3600)] = 0) -> RolloutView:
    """With `wait`, answers as soon as the rollout ends, or after that many seconds."""
    return await rollout_records.view(caller.db, await rollout_records.wait_for(caller, rollout, wait))


async def _locked_view(caller: Caller, rollout: str) -> RolloutView:
    return await rollout_records.view(caller.db, await rollout_records.find(caller, rollout, locked=True))


@router.patch("/rollouts/{rollout}")
@edits(_locked_view, locks=None)
async def change_rollout(caller: Admin, rollout: str, body: RolloutChange) -> RolloutView:
    """With a larger share, whoever has the candidate keeps it. The evidence so far stands."""
    return await rollout_records.view(caller.db, await rollouts.change_share(caller, rollout, body.share))


@router.post("/rollouts/{rollout}/cancel")
async def cancel_rollout(caller: Admin, rollout: str) -> RolloutView:
    """Everyone gets the live version again. A rollout that has ended stays as it is."""
    return await rollout_records.view(caller.db, await rollouts.cancel(caller, rollout))
