"""The scores that end users and people give runs."""

from typing import Annotated

from fastapi import Depends, Path, Query

from api.auth import Member, Reader
from api.routes import BigPathId, Paged, make_router
from models.schemas.base import Label, Page
from models.schemas.feedback import (
    FeedbackBatch,
    FeedbackFilter,
    FeedbackStored,
    FeedbackSummary,
    FeedbackView,
    GivenScore,
    NewFeedback,
    NewScore,
)
from services.annotations import labels
from services.core.errors import Invalid
from services.production import feedback

router = make_router("Feedback")


async def _filter(wanted: Annotated[FeedbackFilter, Query()]) -> FeedbackFilter:
    return wanted


Wanted = Annotated[FeedbackFilter, Depends(_filter)]


@router.post("/runs/{run}/scores", status_code=201)
async def score_run(caller: Member, run: Annotated[Label, Path()], body: NewScore) -> GivenScore:
    """An end user's feedback, or the caller's own label. It replaces what they gave under this name before.

    `run` is our id or yours. Feedback on a run that has not arrived waits for it.
    """
    from_an_app = caller.token_id is not None and not labels.is_experiments(run, body)
    if body.source == "person" or (body.source is None and not from_an_app):
        return await labels.label_run(caller, run, body)
    if labels.is_experiments(run, body):
        raise Invalid("An experiment's run has no end user. Give a `person`'s label.", "source")
    [given] = await feedback.give(caller, [NewFeedback(run=run, **body.model_dump(exclude={"source"}))])
    return given


@router.get("/runs/{run}/scores")
async def list_scores(caller: Reader, run: str) -> Page[GivenScore]:
    """Evaluators', people's and end users', with who gave each."""
    return await labels.list_scores(caller, run)


@router.delete("/runs/{run}/scores/{score}", status_code=204)
async def remove_score(caller: Member, run: str, score: BigPathId) -> None:
    """A label or feedback. An evaluator's score cannot be removed."""
    await labels.remove_score(caller, run, score)


@router.post("/feedback")
async def give_feedback(caller: Member, body: FeedbackBatch) -> FeedbackStored:
    """Stores end users' feedback on many production runs: all of it, or none. It is safe to send a batch again."""
    waiting = sum(each.run is None for each in await feedback.give(caller, body.feedback))
    return FeedbackStored(stored=len(body.feedback) - waiting, waiting=waiting)


@router.get("/feedback")
async def list_feedback(caller: Reader, paging: Paged, wanted: Wanted) -> Page[FeedbackView]:
    """Newest first."""
    return await feedback.list_feedback(caller, wanted, paging)


@router.get("/feedback/summary")
async def summarise_feedback(caller: Reader, wanted: Wanted) -> FeedbackSummary:
    return await feedback.summarise(caller, wanted)
