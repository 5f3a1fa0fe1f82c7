"""One rollout. An agent's Deploy tab shows its latest."""

from fastapi import Response

from services.releases import rollout_records
from web.visits import Visit, page_router

router = page_router("/rollouts")


@router.get("/{rollout_id}")
async def rollout_page(visit: Visit, rollout_id: str) -> Response:
    found = await rollout_records.find(visit.caller, rollout_id)
    return visit.render("agents/rollout.html", rollout=await rollout_records.view(visit.caller.db, found))
