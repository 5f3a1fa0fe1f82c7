"""Evaluators and evals, whether they are made one by one, set up in one request, or applied from a file."""

from api.auth import Admin, Member, Reader
from api.catalog import Archived, add_catalog_routes
from api.routes import IdempotencyKey, Paged, PathId, QueryId, edits, make_router
from models.schemas.agents import EndpointView, NewEndpoint
from models.schemas.base import Page
from models.schemas.conversation_tests import NewTestRun
from models.schemas.eval_files import Applied, EvalFile, NewFileExperiment, Selected, SelectionWanted
from models.schemas.evals import (
    EvalChange,
    EvaluatorChange,
    EvaluatorVersionView,
    EvaluatorView,
    EvalView,
    Fit,
    NewEval,
    NewEvaluator,
)
from models.schemas.experiments import EvalSetup, ExperimentView
from models.tables.evals import Eval, Evaluator
from services.agents import endpoints
from services.core.caller import page_of
from services.eval_files import selections, snapshots
from services.eval_files.apply import apply_file
from services.evaluators import evals, evaluators
from services.experiments import setups, views

router = make_router("Evals")


@router.post("/evaluators", status_code=201)
async def create_evaluator(caller: Member, body: NewEvaluator) -> EvaluatorView:
    return EvaluatorView.model_validate(await evaluators.create_evaluator(caller, body))


@router.get("/evaluators")
async def list_evaluators(caller: Reader, paging: Paged, archived: Archived = False) -> Page[EvaluatorView]:
    return await page_of(caller, Evaluator, paging, EvaluatorView.model_validate, archived=archived)


@router.get("/evaluators/{evaluator}")
async def get_evaluator(caller: Reader, evaluator: str) -> EvaluatorView:
    return EvaluatorView.model_validate(await caller.find(Evaluator, evaluator))


add_catalog_routes(router, "/evaluators/{evaluator}", Evaluator, get_evaluator)


@router.get("/evaluators/{evaluator}/versions")
async def list_evaluator_versions(caller: Reader, evaluator: str, paging: Paged) -> Page[EvaluatorVersionView]:
    """Newest first."""
    return await evaluators.list_versions(caller, evaluator, paging)


@router.get("/evaluators/{evaluator}/versions/{version}")
async def get_evaluator_version(caller: Reader, evaluator: str, version: PathId) -> EvaluatorVersionView:
    return await evaluators.find_version(caller, evaluator, version)


@router.patch("/evaluators/{evaluator}")
@edits(get_evaluator, locks=Evaluator)
async def change_evaluator(caller: Member, evaluator: str, body: EvaluatorChange) -> EvaluatorView:
    """A new config raises the version. Experiments that have started keep the old one."""
    return EvaluatorView.model_validate(await evaluators.change_evaluator(caller, evaluator, body.config))


@router.put("/evaluators/{evaluator}/endpoints")
async def announce_evaluator(caller: Admin, evaluator: str, body: NewEndpoint) -> EndpointView:
    """For a `code` evaluator that has an image and no URL."""
    found = await caller.find(Evaluator, evaluator, locked=True)
    return EndpointView.model_validate(await endpoints.announce(caller, found, body))


@router.delete("/evaluators/{evaluator}/endpoints/{endpoint}", status_code=204)
async def withdraw_evaluator(caller: Admin, evaluator: str, endpoint: PathId) -> None:
    await endpoints.withdraw(caller, await caller.find(Evaluator, evaluator), endpoint)


@router.post("/evals", status_code=201)
async def create_eval(caller: Member, body: NewEval) -> EvalView:
    return await evals.view(caller.db, await evals.create_eval(caller, body))


@router.get("/evals")
async def list_evals(
    caller: Reader, paging: Paged, agent: str | None = None, dataset: str | None = None, archived: Archived = False
) -> Page[EvalView]:
    return await evals.list_evals(caller, paging, agent, dataset, archived=archived)


@router.get("/evals/{name}")
async def get_eval(caller: Reader, name: str) -> EvalView:
    return await evals.view(caller.db, await caller.find(Eval, name))


add_catalog_routes(router, "/evals/{name}", Eval, get_eval)


@router.patch("/evals/{name}")
@edits(get_eval, locks=Eval)
async def change_eval(caller: Member, name: str, body: EvalChange) -> EvalView:
    return await evals.view(caller.db, await evals.change_eval(caller, name, body))


@router.get("/evals/{name}/fit")
async def check_fit(caller: Reader, name: str, version: QueryId = None, cursor: QueryId = None) -> Fit:
    """Which items of the draft, once mapped, do not fit a version (by default the live one), and why."""
    return await evals.check_fit(caller, name, version, cursor or 0)


setups_router = make_router("Evals")


@setups_router.post("/agents/{agent}/evals", status_code=201)
async def set_up_eval(caller: Member, agent: str, body: EvalSetup) -> ExperimentView:
    """Saves the cases, the evaluators and the eval, and starts the first experiment: all of it, or none."""
    return await views.view_of(caller, await setups.set_up(caller, agent, body))


eval_files_router = make_router("Evals")


@eval_files_router.post("/apply")
async def apply(caller: Member, body: EvalFile) -> Applied:
    """Stores all that the file describes, or nothing. Applying the same file again changes nothing.

    A member's file may name no URL, key or model, and never makes a version live.
    """
    return await apply_file(caller, body)


@eval_files_router.post("/snapshots/{snapshot}/evals/{name}/experiments", status_code=201)
async def start_applied_eval(
    caller: Member, snapshot: PathId, name: str, body: NewFileExperiment | None = None, key: IdempotencyKey = None
) -> ExperimentView:
    """Runs one eval of a file as it was applied, whatever has been applied since."""
    started = await snapshots.start_eval(caller, snapshot, name, body or NewFileExperiment(), key)
    return await views.view_of(caller, started)


@eval_files_router.post("/snapshots/{snapshot}/selection")
async def select_applied_cases(caller: Member, snapshot: PathId, body: SelectionWanted) -> Selected:
    """The ids of the file's items and tests that have these names, or that failed last time. Starts nothing."""
    return await selections.select_cases(caller, snapshot, body)


@eval_files_router.post("/snapshots/{snapshot}/test-runs", status_code=201)
async def start_applied_tests(
    caller: Member, snapshot: PathId, body: NewTestRun | None = None, key: IdempotencyKey = None
) -> ExperimentView:
    """Runs the conversation tests of a file as they were applied."""
    return await views.view_of(caller, await snapshots.start_tests(caller, snapshot, body or NewTestRun(), key))
