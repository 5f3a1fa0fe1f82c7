"""Evaluators and evals."""

from api.auth import Admin, Member, Reader
from api.exact import make_router
from api.params import Paged, PathId, QueryId
from api.preconditions import edits
from models.shapes.agents import EndpointView, NewEndpoint
from models.shapes.base import Page
from models.shapes.evals import EvalChange, EvaluatorChange, EvaluatorView, EvalView, Fit, NewEval, NewEvaluator
from models.tables.evals import Eval, Evaluator
from services import endpoints, evals, evaluators, fit
from services.caller import page_of

router = make_router("Evals")


@router.post("/evaluators", status_code=201)
async def create_evaluator(caller: Member, body: NewEvaluator) -> EvaluatorView:
    return EvaluatorView.model_validate(await evaluators.create_evaluator(caller, body))


@router.get("/evaluators")
async def list_evaluators(caller: Reader, paging: Paged) -> Page[EvaluatorView]:
    return await page_of(caller, Evaluator, paging, EvaluatorView.model_validate)


@router.get("/evaluators/{evaluator}")
async def get_evaluator(caller: Reader, evaluator: str) -> EvaluatorView:
    return EvaluatorView.model_validate(await caller.find(Evaluator, evaluator))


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
    caller: Reader, paging: Paged, agent: str | None = None, dataset: str | None = None
) -> Page[EvalView]:
    return await evals.list_evals(caller, paging, agent, dataset)


@router.get("/evals/{name}")
async def get_eval(caller: Reader, name: str) -> EvalView:
    return await evals.view(caller.db, await caller.find(Eval, name))


@router.patch("/evals/{name}")
@edits(get_eval, locks=Eval)
async def change_eval(caller: Member, name: str, body: EvalChange) -> EvalView:
    return await evals.view(caller.db, await evals.change_eval(caller, name, body))


@router.get("/evals/{name}/fit")
async def check_fit(caller: Reader, name: str, version: QueryId = None, cursor: QueryId = None) -> Fit:
    """Which items of the draft, once mapped, do not fit a version (by default the live one), and why."""
    return await fit.check_fit(caller, name, version, cursor or 0)
