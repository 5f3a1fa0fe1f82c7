"""Marking a judge's score right or wrong."""

from collections.abc import Sequence

from sqlmodel import col, delete

from activities.contracts import split_run_id
from models.shapes.agreement import JudgedScore, NewMark
from models.shapes.base import Page, Paging
from models.tables.agreement import Mark
from models.tables.base import now
from services.agent_tests import scenario
from services.agreement import judges
from services.agreement.judges import Subject
from services.agreement.verdicts import Identity, Verdict, marks_on, verdicts_at, verdicts_in
from services.caller import Caller, read_page, save
from services.database import Session, lock
from services.errors import Invalid, NotFound
from services.experiments import reading


async def _locked_verdict(caller: Caller, request: NewMark) -> Verdict:
    experiment_id, seq = split_run_id(request.run)
    experiment = await reading.find_of_kind(caller, experiment_id, "eval", scenario.KIND)
    if experiment.kind == scenario.KIND:
        await _take_turn(caller.db, judges.checks_key(experiment.agent_id))
    verdict = _named(await verdicts_in(caller.db, experiment, [seq]), request.score)
    await _take_turn(caller.db, f"{caller.environment_id} {verdict.identity.case_key}")
    return verdict


async def find_mark(caller: Caller, request: NewMark) -> Mark:
    """The mark that `request` would replace. Nobody else can set one until the transaction ends."""
    verdict = await _locked_verdict(caller, request)
    if mark := (await marks_on(caller, [verdict])).get(verdict.identity):
        return mark
    raise NotFound("This score has no mark.")


async def set_mark(caller: Caller, request: NewMark) -> JudgedScore:
    """Marking again replaces the mark, whoever made it."""
    verdict = await _locked_verdict(caller, request)
    experiment_id, seq = verdict.place
    mark = (await marks_on(caller, [verdict])).get(verdict.identity) or Mark(
        **verdict.identity._asdict(),
        environment_id=caller.environment_id,
        rubric=verdict.rubric,
        experiment_id=experiment_id,
        seq=seq,
        item_id=verdict.item_id,
        # A change of mind does not change how the score was come upon.
        sampled=request.sampled,
    )
    mark.is_right, mark.marked_by, mark.created_at = request.right, caller.name, now()
    return verdict.view(await save(caller.db, mark))


async def _take_turn(db: Session, what: str) -> None:
    await lock(db, f"marks {what}")


def _named(verdicts: Sequence[Verdict], name: str) -> Verdict:
    verdict = next((each for each in verdicts if each.name == name), None)
    if verdict is None:
        known = ", ".join(each.name for each in verdicts) or "none"
        raise Invalid(f"A judge gave this run no score of that name; it gave: {known}.", "score")
    if verdict.score.passed is None:
        raise Invalid("The judge gave no verdict here, so there is none to mark. Retry the experiment.", "score")
    return verdict


async def remove_mark(caller: Caller, mark_id: int) -> None:
    await caller.db.delete(await caller.get(Mark, mark_id))


async def forget_test(db: Session, agent_id: int, test_id: int) -> None:
    """A mark holds its check's rubric, which is the test's content."""
    judge = judges.checks_key(agent_id)
    await _take_turn(db, judge)
    await db.exec(delete(Mark).where(col(Mark.judge) == judge, col(Mark.item_id) == test_id))


async def scores_of_runs(caller: Caller, runs: Sequence[str]) -> list[JudgedScore]:
    """The scores of these runs that can be marked, each with its mark if it has one."""
    found = await verdicts_at(caller, map(split_run_id, runs))
    verdicts = [each for given in found.values() for each in given if each.score.passed is not None]
    marks = await marks_on(caller, verdicts)
    return [verdict.view(marks.get(verdict.identity)) for verdict in verdicts]


async def list_marks(
    caller: Caller,
    subject: Subject,
    paging: Paging,
    *,
    criterion: str | None = None,
    version: int | None = None,
    right: bool | None = None,
) -> Page[JudgedScore]:
    """Newest first."""
    query = caller.own(Mark).where(Mark.judge == subject.key)
    for column, wanted in ((Mark.criterion, criterion), (Mark.version, version), (Mark.is_right, right)):
        if wanted is not None:
            query = query.where(column == wanted)
    marks, cursor = await read_page(caller.db, query, Mark.id, paging, newest_first=True)
    verdicts = await marked_verdicts(caller, marks)
    return Page(items=[verdicts[Identity.of(mark)].view(mark) for mark in marks], next=cursor)


async def marked_verdicts(caller: Caller, marks: Sequence[Mark]) -> dict[Identity, Verdict]:
    places = [(mark.experiment_id, mark.seq) for mark in marks]
    return {each.identity: each for given in (await verdicts_at(caller, places)).values() for each in given}
