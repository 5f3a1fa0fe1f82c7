"""Turning outputs into expected answers."""

from api.auth import Member, Reader
from api.exact import make_router
from api.params import IdempotencyKey, Paged
from models.shapes.base import Page
from models.shapes.experiments import ExperimentView
from models.shapes.labelling import NewFill, ProposedAnswer, SavedOutputs, SaveOutputs
from services.experiments import filling, labelling, reading

router = make_router("Labelling")


@router.post("/agents/{agent}/fills", status_code=201)
async def fill_empty_answers(caller: Member, agent: str, body: NewFill, key: IdempotencyKey = None) -> ExperimentView:
    """Runs the agent on the rows that have no expected answer. Nothing is saved: read the experiment's `/answers`."""
    return await reading.view(caller, await filling.start_fill(caller, agent, body, key))


@router.get("/experiments/{experiment}/answers")
async def list_answers(caller: Reader, experiment: str, paging: Paged) -> Page[ProposedAnswer]:
    """What saving the outputs would make each item's expected answer."""
    found = await reading.find_of_kind(caller, experiment, "eval", "fill")
    return await labelling.list_answers(caller.db, found, paging)


@router.post("/experiments/{experiment}/save-outputs")
async def save_outputs(caller: Member, experiment: str, body: SaveOutputs | None = None) -> SavedOutputs:
    """To a dataset's draft, all or nothing. An expected answer that is there already stays, unless `overwrite`."""
    found = await reading.find_ended(caller, experiment, "eval", "fill")
    return await labelling.save_outputs(caller, found, body or SaveOutputs())
