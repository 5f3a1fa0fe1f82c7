"""Marks on a judge's scores, its agreement with them, and trials of a changed rubric."""

from typing import Annotated

from fastapi import Query

from api.auth import Member, Reader
from api.routes import BigPathId, IdempotencyKey, Paged, QueryId, edits, make_router
from models.schemas.annotations import Agreement, JudgedScore, NewMark, NewTrial, Sample, Trial
from models.schemas.base import Page
from models.tables.evals import Evaluator
from models.tables.runs import StoredScore
from services.annotations import agreement, trials
from services.annotations.verdicts import find_subject
from services.core.caller import Caller

router = make_router("Judge agreement")

OfEvaluator = Annotated[str | None, Query(description="An `ai_judge` evaluator. Give this or `agent`.")]
OfAgent = Annotated[str | None, Query(description="For the judged checks of this agent's conversation tests.")]


async def _marked(caller: Caller, body: NewMark) -> StoredScore:
    return await agreement.own_mark(caller, body)


async def _mark(caller: Caller, mark: int) -> StoredScore:
    return await agreement.find_mark(caller, mark)


async def _evaluator_tried(caller: Caller, body: NewTrial) -> Evaluator:
    return await caller.find(Evaluator, body.evaluator, locked=True, field="evaluator")


@router.put("/marks")
@edits(_marked, locks=None)
async def mark_score(caller: Member, body: NewMark) -> JudgedScore:
    """Say that a judge's score is right or wrong. It replaces only your own mark, and changes no run's outcome."""
    return await agreement.set_mark(caller, body)


@router.delete("/marks/{mark}", status_code=204)
@edits(_mark, locks=None)
async def remove_mark(caller: Member, mark: BigPathId) -> None:
    await caller.db.delete(await agreement.find_mark(caller, mark))


@router.get("/marks")
async def list_marks(
    caller: Reader,
    paging: Paged,
    evaluator: OfEvaluator = None,
    agent: OfAgent = None,
    criterion: str | None = None,
    version: QueryId = None,
    right: Annotated[bool | None, Query(description="False lists the disagreements.")] = None,
) -> Page[JudgedScore]:
    subject = await find_subject(caller, evaluator, agent)
    return await agreement.list_marks(caller, subject, paging, criterion=criterion, version=version, right=right)


@router.get("/agreement")
async def get_agreement(caller: Reader, evaluator: OfEvaluator = None, agent: OfAgent = None) -> Agreement:
    """For each criterion and version that has marks."""
    return await agreement.agreement_of(caller, await find_subject(caller, evaluator, agent))


@router.get("/agreement/sample")
async def get_sample(
    caller: Reader,
    evaluator: OfEvaluator = None,
    agent: OfAgent = None,
    size: Annotated[int, Query(ge=1, le=1000)] = 20,
    seed: Annotated[int, Query(ge=0, lt=2**53)] = 0,
    version: QueryId = None,
) -> Sample:
    """Unmarked scores of one version (by default the current one), from runs drawn at random with equal chances."""
    return await agreement.draw_sample(caller, await find_subject(caller, evaluator, agent), size, seed, version)


@router.post("/agreement/trials", status_code=201)
@edits(_evaluator_tried, locks=None)
async def start_trial(caller: Member, body: NewTrial, key: IdempotencyKey = None) -> Trial:
    """Judge the marked cases again under another config. No agent is called, and the evaluator does not change."""
    return await trials.read_trial(caller, (await trials.start_trial(caller, body, key)).id)


@router.get("/agreement/trials/{trial}")
async def get_trial(caller: Reader, trial: str, wait: Annotated[float, Query(ge=0, le=3600)] = 0) -> Trial:
    """Its figures come once it has ended. It is cancelled like any experiment."""
    return await trials.read_trial(caller, trial, wait)
