"""Marking a judge's scores right or wrong: the sample to review, the marks, and the agreement that they show.

Every judged run is as likely to come up in the sample as any other, whatever the judge said of it.
"""

import random
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from sqlmodel import col, delete, select

from activities.contracts import split_run_id
from models.schemas.annotations import Agreement, CriterionAgreement, Figures, JudgedScore, NewMark, Sample
from models.schemas.base import Page, Paging
from models.tables.base import now
from models.tables.conversations import Annotation
from models.tables.experiments import Experiment
from scoring.statistics import cohens_kappa, wilson
from services.annotations import verdicts
from services.annotations.verdicts import Identity, Place, Subject, Verdict, marks_on, verdicts_at, verdicts_in
from services.core.caller import Caller, read_page, save
from services.core.database import Session, lock
from services.core.errors import Invalid, NotFound
from services.experiments import cases, views

# Bounds the search where nearly every run is an error, is marked, or repeats another.
MOST_RUNS = 5_000


async def draw_sample(caller: Caller, subject: Subject, size: int, seed: int, version: int | None = None) -> Sample:
    """The first `size` unmarked scores in a seeded order of runs, so marking some only brings up the next."""
    version = version or subject.version
    order = _shuffled(await _judged_experiments(caller, subject, version), seed)
    drawn: dict[Identity, Verdict] = {}
    batch = size
    while order and len(drawn) < size:
        # A batch costs a few queries for each experiment in it, so a long search takes ever larger ones.
        places, order, batch = order[:batch], order[batch:], batch * 4
        found = await verdicts_at(caller, places)
        verdicts = [each for place in places for each in found[place] if each.identity.judge == subject.key]
        marks = await marks_on(caller, verdicts)
        for verdict in verdicts:
            if verdict.score.passed is not None and verdict.identity not in marks:
                drawn.setdefault(verdict.identity, verdict)
    return Sample(version=version, seed=seed, items=[verdict.view(None) for verdict in list(drawn.values())[:size]])


async def _judged_experiments(caller: Caller, subject: Subject, version: int) -> dict[str, int]:
    """The ended experiments that this version judged, each with its count of runs."""
    runs = col(Experiment.items) * col(Experiment.repeats)
    query = select(Experiment.id, Experiment.source_id, Experiment.evaluators, runs)
    query = query.where(Experiment.environment_id == caller.environment_id, Experiment.status != "running")
    if subject.agent:
        query = query.where(Experiment.kind == cases.KIND, Experiment.agent_id == subject.agent.id)
    else:
        query = query.where(Experiment.kind == "eval")
    name = subject.evaluator.name if subject.evaluator else cases.CRITERIA
    judged = [
        (experiment_id, source, count)
        for experiment_id, source, pinned, count in await caller.db.exec(query.order_by(col(Experiment.number)))
        for each in pinned
        if each["name"] == name and (subject.agent or each["version"] == version)
    ]
    # A retry or a re-score holds its source's runs, which would else be twice as likely to come up.
    copied = {source for _, source, _ in judged}
    return {experiment_id: count for experiment_id, _, count in judged if experiment_id not in copied}


def _shuffled(runs: dict[str, int], seed: int) -> list[Place]:
    ids, starts = list(runs), [0, *accumulate(runs.values())]
    places = []
    for number in random.Random(seed).sample(range(starts[-1]), min(starts[-1], MOST_RUNS)):
        index = bisect_right(starts, number) - 1
        places.append((ids[index], number - starts[index]))
    return places


async def _locked_verdict(caller: Caller, request: NewMark) -> Verdict:
    experiment_id, seq = split_run_id(request.run)
    experiment = await views.find_of_kind(caller, experiment_id, "eval", cases.KIND)
    if experiment.kind == cases.KIND:
        await _take_turn(caller.db, verdicts.checks_key(experiment.agent_id))
    verdict = _named(await verdicts_in(caller.db, experiment, [seq]), request.score)
    await _take_turn(caller.db, f"{caller.environment_id} {verdict.identity.case_key}")
    return verdict


async def find_mark(caller: Caller, request: NewMark) -> Annotation:
    """The mark that `request` would replace. Nobody else can set one until the transaction ends."""
    verdict = await _locked_verdict(caller, request)
    if mark := (await marks_on(caller, [verdict])).get(verdict.identity):
        return mark
    raise NotFound("This score has no mark.")


async def set_mark(caller: Caller, request: NewMark) -> JudgedScore:
    """Marking again replaces the mark, whoever made it."""
    verdict = await _locked_verdict(caller, request)
    experiment_id, seq = verdict.place
    mark = (await marks_on(caller, [verdict])).get(verdict.identity) or Annotation(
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
    await caller.db.delete(await caller.get(Annotation, mark_id))


async def forget_test(db: Session, agent_id: int, test_id: int) -> None:
    """A mark holds its check's rubric, which is the test's content."""
    judge = verdicts.checks_key(agent_id)
    await _take_turn(db, judge)
    await db.exec(delete(Annotation).where(col(Annotation.judge) == judge, col(Annotation.item_id) == test_id))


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
    query = caller.own(Annotation).where(Annotation.judge == subject.key)
    for column, wanted in (
        (Annotation.criterion, criterion),
        (Annotation.version, version),
        (Annotation.is_right, right),
    ):
        if wanted is not None:
            query = query.where(column == wanted)
    marks, cursor = await read_page(caller.db, query, Annotation.id, paging, newest_first=True)
    verdicts = await marked_verdicts(caller, marks)
    return Page(items=[verdicts[Identity.of(mark)].view(mark) for mark in marks], next=cursor)


async def marked_verdicts(caller: Caller, marks: Sequence[Annotation]) -> dict[Identity, Verdict]:
    places = [(mark.experiment_id, mark.seq) for mark in marks]
    return {each.identity: each for given in (await verdicts_at(caller, places)).values() for each in given}


def figures_of(verdicts: Iterable[tuple[bool, bool]]) -> Figures:
    """From pairs of whether the judge passed a case, and whether a person would."""
    counts = Counter(verdicts)
    marks, agreed = counts.total(), counts[True, True] + counts[False, False]
    return Figures(
        marks=marks,
        agreed=agreed,
        agreement=agreed / marks if marks else None,
        interval=wilson(agreed / marks, marks) if marks else None,
        kappa=cohens_kappa(counts.elements()),
        false_passes=counts[True, False],
        should_fail=counts[True, False] + counts[False, False],
        false_fails=counts[False, True],
        should_pass=counts[False, True] + counts[True, True],
    )


async def agreement_of(caller: Caller, subject: Subject) -> Agreement:
    query = (
        caller.own(Annotation)
        .where(Annotation.judge == subject.key)
        .order_by(col(Annotation.version).desc(), col(Annotation.criterion))
    )
    groups: defaultdict[tuple[int, str], list[Annotation]] = defaultdict(list)
    for mark in await caller.db.exec(query):
        groups[mark.version, mark.criterion].append(mark)
    return Agreement(criteria=[_of_criterion(marks) for marks in groups.values()])


def _of_criterion(marks: list[Annotation]) -> CriterionAgreement:
    return CriterionAgreement(
        **dict(figures_of((mark.passed, mark.should_pass) for mark in marks)),
        **marks[0].model_dump(include={"criterion", "version", "rubric"}),
        sampled=figures_of((mark.passed, mark.should_pass) for mark in marks if mark.sampled),
    )
