"""A judge's agreement with people: the figures, the sample to review, the disagreements, and trials."""

from typing import Any, Literal

from fastapi import Response

from models.tables.agents import Model
from services.annotations import agreement, trials
from services.annotations.verdicts import find_subject
from services.core.errors import NotFound
from web import lookups
from web.visits import QueryId, Visit, page_router

router = page_router("/agreement")
SAMPLE_SIZE = 10


@router.get("")
async def agreement_page(
    visit: Visit,
    evaluator: str | None = None,
    agent: str | None = None,
    show: Literal["review", "disagreements", "marks", "try"] = "review",
    criterion: str | None = None,
    version: QueryId = None,
    trial: str | None = None,
) -> Response:
    caller = visit.caller
    subject = await find_subject(caller, evaluator, agent)
    shown: dict[str, Any]
    if show == "review":
        shown = {"sample": await agreement.draw_sample(caller, subject, SAMPLE_SIZE, seed=0)}
    elif show != "try":
        right = False if show == "disagreements" else None
        marks = await agreement.list_marks(
            caller, subject, visit.paging, criterion=criterion, version=version, right=right
        )
        shown = {"marks": marks}
    else:
        tried = await trials.read_trial(caller, trial) if trial else None
        if evaluator is None or (tried and tried.evaluator != evaluator):
            raise NotFound("There is no page at this address.")
        shown = {"trial": tried, "models": await lookups.names(visit, Model)}
    figures = await agreement.agreement_of(caller, subject)
    return visit.render("agreement/agreement.html", subject=subject, show=show, agreement=figures, **shown)
