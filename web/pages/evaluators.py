"""Evaluators."""

from fastapi import Response

from models.shapes.evals import EvaluatorView
from models.tables.evals import Evaluator
from models.tables.registry import Model
from services import evals
from services.caller import page_of
from web import choices
from web.visits import EVERYTHING, Visit, page_router

router = page_router("/evaluators")


@router.get("")
async def evaluators_page(visit: Visit, evaluator: str | None = None) -> Response:
    caller = visit.caller
    return visit.render(
        "evaluators.html",
        evaluators=await page_of(caller, Evaluator, visit.paging, EvaluatorView.model_validate),
        evals=(await evals.list_evals(caller, EVERYTHING)).items,
        opened=await caller.find(Evaluator, evaluator) if evaluator else None,
        models=await choices.names(visit, Model),
    )
