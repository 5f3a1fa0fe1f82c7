"""Setting up an eval in one request."""

from api.auth import Member
from api.exact import make_router
from models.shapes.experiments import ExperimentView
from models.shapes.setups import EvalSetup
from services import setups
from services.experiments import reading

router = make_router("Evals")


@router.post("/agents/{agent}/evals", status_code=201)
async def set_up_eval(caller: Member, agent: str, body: EvalSetup) -> ExperimentView:
    """Saves the cases, the evaluators and the eval, and starts the first experiment: all of it, or none."""
    return await reading.view(caller, await setups.set_up(caller, agent, body))
