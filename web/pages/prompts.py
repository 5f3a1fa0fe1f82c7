"""An agent's Prompts tab: try a prompt on an eval, and see what it fixes and breaks."""

from typing import Any

from fastapi import Response

from models.shapes.base import Paging
from models.shapes.comparisons import Change
from models.tables.agents import Agent, AgentVersion
from services import drafts, evals
from services.caller import Caller
from services.experiments import reading, searching
from web import lookups
from web.visits import EVERYTHING, Visit, page_router

router = page_router("/agents/{name}/prompts")
_CHANGES: tuple[Change, ...] = ("broken", "fixed")


@router.get("")
async def prompts_tab(visit: Visit, name: str, experiment: str | None = None) -> Response:
    caller = visit.caller
    agent = await caller.find(Agent, name)
    recent = (await reading.list_experiments(caller, Paging(30), agent=name, kind="eval")).items
    on_live = [each for each in recent if each.version == agent.live and not each.override and not each.partial]
    return visit.render(
        "agents/prompts.html",
        agent=agent,
        versions=await lookups.runnable_versions(caller, agent),
        evals=[each.name for each in (await evals.list_evals(caller, EVERYTHING, name)).items],
        with_baseline=[each.eval for each in on_live],
        is_running=any(each.status == "running" for each in recent),
        trials=[each for each in recent if "prompts" in (each.override or {})],
        **(await _trial(caller, experiment) if experiment else {"trial": None}),
    )


async def _trial(caller: Caller, experiment_id: str) -> dict[str, Any]:
    found = await reading.find_of_kind(caller, experiment_id, "eval")
    comparison = await lookups.comparison_of(caller, found)
    changed = {
        change: (await searching.side_by_side(caller, found, Paging(10), searching.Search(change=change))).items
        for change in (_CHANGES if comparison and found.status != "running" else ())
    }
    shown: dict[str, Any] = {"trial": await reading.view(caller, found), "comparison": comparison, "changed": changed}
    if prompts := (found.override or {}).get("prompts"):
        # The prompts were rewritten from those of the version, and this page does not show the draft's.
        version = await caller.db.get_one(AgentVersion, found.version_id)
        draft = await drafts.view(caller, await caller.db.get_one(Agent, found.agent_id))
        shown["draft_as_known"] = drafts.as_known_to(draft, {"prompts": prompts}, version.config)
    return shown
