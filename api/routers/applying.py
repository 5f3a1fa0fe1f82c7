"""Applying an eval file."""

from api.auth import Member
from api.exact import make_router
from api.params import IdempotencyKey, PathId
from models.shapes.agent_tests import NewTestRun
from models.shapes.applying import Applied, EvalFile, NewFileExperiment
from models.shapes.experiments import ExperimentView
from services.applying import running
from services.applying.files import apply_file
from services.experiments import reading

router = make_router("Evals")


@router.post("/apply")
async def apply(caller: Member, body: EvalFile) -> Applied:
    """Stores all that the file describes, or nothing. Applying the same file again changes nothing.

    A member's file may name no URL, key or model, and never makes a version live.
    """
    return await apply_file(caller, body)


@router.post("/snapshots/{snapshot}/evals/{name}/experiments", status_code=201)
async def start_applied_eval(
    caller: Member, snapshot: PathId, name: str, body: NewFileExperiment | None = None, key: IdempotencyKey = None
) -> ExperimentView:
    """Runs one eval of a file as it was applied, whatever has been applied since."""
    started = await running.start_eval(caller, snapshot, name, body or NewFileExperiment(), key)
    return await reading.view(caller, started)


@router.post("/snapshots/{snapshot}/test-runs", status_code=201)
async def start_applied_tests(
    caller: Member, snapshot: PathId, body: NewTestRun | None = None, key: IdempotencyKey = None
) -> ExperimentView:
    """Runs the conversation tests of a file as they were applied."""
    return await reading.view(caller, await running.start_tests(caller, snapshot, body or NewTestRun(), key))
