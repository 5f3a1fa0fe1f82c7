"""How far a judge agrees with people: the sample to review, marking its scores right or wrong, and the figures.

A mark is a label with the name of a judge's score, read as that score being right or wrong. So a label from a queue is
a mark too. Every judged run is as likely to come up in the sample as any other, whatever the judge said of it.
"""

import random
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from sqlalchemy.orm import aliased
from sqlmodel import col, func, or_, select
from sqlmodel.sql.expression import SelectOfScalar

from activities.contracts import run_id
from models.schemas.annotations import Agreement, CriterionAgreement, Figures, JudgedScore, MarkView, NewMark, Sample
from models.schemas.base import Page, Paging
from models.tables.experiments import Experiment, ExperimentProgress
from models.tables.runs import StoredScore
from scoring.scores import Case, Score
from scoring.statistics import cohens_kappa, wilson
from services.annotations import labels
from services.annotations.labels import Opinions
from services.annotations.verdicts import Identity, JudgeId, Subject, Verdict, verdicts_at
from services.core import held_out
from services.core.caller import Caller, read_page
from services.core.errors import Invalid, NotFound
from services.experiments import cases
from services.runs import scores

# Bounds the search where nearly every run is an error, is marked, or repeats another.
MOST_RUNS = 5_000
READ_AT_ONCE = 200
_NO_CASE = Case(None, None, None, None)


class Mark(NamedTuple):
    """A label, and the verdict of the run that it was given on."""

    verdict: Verdict
    label: StoredScore

    @property
    def pair(self) -> tuple[bool, bool]:
        """Whether the judge passed the case, and whether the person would."""
        return bool(self.verdict.score.passed), bool(self.label.passed)


def _labels_for(caller: Caller, judge: JudgeId) -> SelectOfScalar[StoredScore]:
    """The passes and fails that people gave runs which this judge scored."""
    query = select(StoredScore).where(scores.given_in(caller.environment_id, "person"))
    query = query.where(col(StoredScore.passed).is_not(None), held_out.run_is_open(caller, StoredScore.run_id))
    tests = select(Experiment.id).where(Experiment.id == StoredScore.experiment_id, Experiment.kind == cases.KIND)
    if judge.agent_id is not None:
        return query.where(tests.where(Experiment.agent_id == judge.agent_id).exists())
    given = aliased(StoredScore)
    judged = select(given.number).where(given.run_id == StoredScore.run_id, given.evaluator == judge.evaluator)
    return query.where(judged.exists(), ~tests.exists())


async def _as_marks(caller: Caller, judge: JudgeId, given: Sequence[StoredScore]) -> list[Mark]:
    """Those of these labels that are about a verdict of this judge's."""
    found = await verdicts_at(caller, {label.run_id for label in given})
    return [
        Mark(verdict, label)
        for label in given
        for verdict in found[label.run_id]
        if (verdict.name, verdict.identity.judge) == (label.name, judge) and verdict.score.passed is not None
    ]


def _by_identity(marks: Iterable[Mark]) -> defaultdict[Identity, list[Mark]]:
    grouped = defaultdict(list)
    for mark in marks:
        grouped[mark.verdict.identity].append(mark)
    return grouped


async def all_marks(caller: Caller, judge: JudgeId, *, with_cases: bool = False) -> dict[Identity, list[Mark]]:
    """The figures need no case, and all of them together may be large."""
    given = (await caller.db.exec(_labels_for(caller, judge).order_by(col(StoredScore.id)))).all()
    marks: list[Mark] = []
    for first in range(0, len(given), READ_AT_ONCE):
        read = await _as_marks(caller, judge, given[first : first + READ_AT_ONCE])
        marks += read if with_cases else (Mark(replace(verdict, case=_NO_CASE), label) for verdict, label in read)
    return _by_identity(marks)


async def _marks_on(caller: Caller, verdicts: Collection[Verdict]) -> defaultdict[Identity, list[Mark]]:
    """On these verdicts, and on those of other runs that share their identity."""
    same_run = StoredScore.run_id == func.any([each.run_id for each in verdicts])
    same_case = StoredScore.case_key == func.any([each.identity.case_key for each in verdicts])
    marks = []
    for judge in {each.identity.judge for each in verdicts}:
        query = _labels_for(caller, judge).where(or_(same_run, same_case)).order_by(col(StoredScore.id))
        marks += await _as_marks(caller, judge, (await caller.db.exec(query)).all())
    return _by_identity(marks)


def standing(marks: Sequence[Mark]) -> Mark | None:
    """Of the marks on one verdict, the one that counts."""
    label = Opinions(mark.label for mark in marks).standing
    return next((mark for mark in marks if mark.label is label), None)


def judged_view(verdict: Verdict, marks: Sequence[Mark], shown: StoredScore | None) -> JudgedScore:
    counting = standing(marks)
    views = {
        label.id: MarkView(
            id=label.id or 0,
            right=label.passed == verdict.score.passed,
            sampled=label.sampled,
            marked_by=label.given_by or "",
            marked_at=label.created_at,
            settles=label.settles,
            overruled=counting is not None and counting.label.passed != label.passed,
        )
        for _, label in marks
    }
    return verdict.view(views[shown.id] if shown else None, list(views.values()))


def _own(caller: Caller, marks: Sequence[Mark], *, settles: bool = False) -> StoredScore | None:
    """The caller's mark, leaving aside those given in queues, which are changed there."""
    wanted = (labels.person_of(caller), None, settles)
    return next((label for _, label in marks if (label.person, label.queue_id, label.settles) == wanted), None)


async def draw_sample(caller: Caller, subject: Subject, size: int, seed: int, version: int | None = None) -> Sample:
    """The first `size` unmarked scores in a seeded order of runs, so marking some only brings up the next."""
    version = version or subject.version
    order = _shuffled(await _judged_experiments(caller, subject, version), seed)
    drawn: dict[Identity, Verdict] = {}
    batch = size
    while order and len(drawn) < size:
        # A batch costs a few queries for each experiment in it, so a long search takes ever larger ones.
        runs, order, batch = order[:batch], order[batch:], batch * 4
        found = await verdicts_at(caller, runs)
        verdicts = [each for run in runs for each in found[run] if each.identity.judge == subject.judge]
        marked = await _marks_on(caller, verdicts)
        for verdict in verdicts:
            if verdict.score.passed is not None and verdict.identity not in marked:
                drawn.setdefault(verdict.identity, verdict)
    return Sample(version=version, seed=seed, items=[verdict.view() for verdict in list(drawn.values())[:size]])


async def _judged_experiments(caller: Caller, subject: Subject, version: int) -> dict[str, int]:
    """The ended experiments that this version judged, each with its count of runs."""
    runs = col(Experiment.items) * col(Experiment.repeats)
    query = select(Experiment.id, Experiment.source_id, Experiment.evaluators, runs).join(ExperimentProgress)
    query = query.where(Experiment.environment_id == caller.environment_id, ExperimentProgress.status != "running")
    if subject.agent:
        query = query.where(Experiment.kind == cases.KIND, Experiment.agent_id == subject.agent.id)
    else:
        query = query.where(Experiment.kind == "eval")
    name = subject.evaluator.first_name if subject.evaluator else cases.CRITERIA
    judged = [
        (experiment_id, source, count)
        for experiment_id, source, pinned, count in await caller.db.exec(query.order_by(col(Experiment.number)))
        for each in pinned
        if each["name"] == name and (subject.agent or each["version"] == version)
    ]
    # A retry or a re-score holds its source's runs, which would else be twice as likely to come up.
    copied = {source for _, source, _ in judged}
    return {experiment_id: count for experiment_id, _, count in judged if experiment_id not in copied}


def _shuffled(runs: dict[str, int], seed: int) -> list[str]:
    ids, starts = list(runs), [0, *accumulate(runs.values())]
    places = []
    for number in random.Random(seed).sample(range(starts[-1]), min(starts[-1], MOST_RUNS)):
        index = bisect_right(starts, number) - 1
        places.append(run_id(ids[index], number - starts[index]))
    return places


async def _locked_marks(caller: Caller, request: NewMark) -> tuple[Verdict, list[Mark]]:
    await labels.lock_run(caller, request.run)
    verdict = _named((await verdicts_at(caller, [request.run]))[request.run], request.score)
    return verdict, (await _marks_on(caller, [verdict]))[verdict.identity]


async def own_mark(caller: Caller, request: NewMark) -> StoredScore:
    """The label that `request` would replace."""
    _, marks = await _locked_marks(caller, request)
    if label := _own(caller, marks, settles=request.settles):
        return label
    raise NotFound("You have not marked this score.")


async def set_mark(caller: Caller, request: NewMark) -> JudgedScore:
    """Marking a score again replaces the caller's own mark, and no one else's."""
    verdict, marks = await _locked_marks(caller, request)
    # Their earlier mark may be on another run of the same case.
    earlier = _own(caller, marks, settles=request.settles)
    run, name = (earlier.run_id, earlier.name) if earlier else (verdict.run_id, verdict.name)
    score = Score(name, verdict.score.passed == request.right, "")
    [label] = await labels.store(caller, run, [score], [verdict], sampled=request.sampled, settles=request.settles)
    return judged_view(verdict, marks if earlier else [*marks, Mark(verdict, label)], label)


def _named(verdicts: Sequence[Verdict], name: str) -> Verdict:
    verdict = next((each for each in verdicts if each.name == name), None)
    if verdict is None:
        known = ", ".join(each.name for each in verdicts) or "none"
        raise Invalid(f"A judge gave this run no score of that name; it gave: {known}.", "score")
    if verdict.score.passed is None:
        raise Invalid("The judge gave no verdict here, so there is none to mark. Retry the experiment.", "score")
    return verdict


async def find_mark(caller: Caller, mark_id: int) -> StoredScore:
    query = select(StoredScore).where(scores.given_in(caller.environment_id, "person"), StoredScore.id == mark_id)
    if label := (await caller.db.exec(query.with_for_update())).first():
        return label
    raise NotFound(f"There is no mark with id {mark_id}.")


async def scores_of_runs(caller: Caller, runs: Sequence[str]) -> list[JudgedScore]:
    """The scores of these runs that can be marked, with their marks."""
    found = await verdicts_at(caller, runs)
    verdicts = [each for given in found.values() for each in given if each.score.passed is not None]
    marks = await _marks_on(caller, verdicts)
    return [judged_view(each, marks[each.identity], _own(caller, marks[each.identity])) for each in verdicts]


async def list_marks(
    caller: Caller,
    subject: Subject,
    paging: Paging,
    *,
    criterion: str | None = None,
    version: int | None = None,
    right: bool | None = None,
) -> Page[JudgedScore]:
    """Every person's, newest first."""

    def is_wanted(mark: Mark) -> bool:
        identity, is_right = mark.verdict.identity, len(set(mark.pair)) == 1
        return (
            criterion in (None, identity.criterion)
            and version in (None, identity.version)
            and right in (None, is_right)
        )

    query, found = _labels_for(caller, subject.judge), list[Mark]()
    chunk: Paging | None = Paging(paging.limit + 1, paging.cursor)
    while chunk and len(found) <= paging.limit:
        given, cursor = await read_page(caller.db, query, StoredScore.id, chunk, newest_first=True)
        found += filter(is_wanted, await _as_marks(caller, subject.judge, given))
        chunk = Paging(READ_AT_ONCE, int(cursor)) if cursor else None
    shown = found[: paging.limit]
    marks = await _marks_on(caller, [mark.verdict for mark in shown])
    return Page(
        items=[judged_view(verdict, marks[verdict.identity], label) for verdict, label in shown],
        next=str(shown[-1].label.id) if len(found) > paging.limit else None,
    )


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
    groups: defaultdict[tuple[int, str], list[list[Mark]]] = defaultdict(list)
    for identity, marks in (await all_marks(caller, subject.judge)).items():
        groups[-identity.version, identity.criterion].append(marks)
    return Agreement(criteria=[_of_criterion(groups[key]) for key in sorted(groups)])


def _of_criterion(by_case: list[list[Mark]]) -> CriterionAgreement:
    verdict = by_case[0][0].verdict
    counting = [(mark, any(each.label.sampled for each in marks)) for marks in by_case if (mark := standing(marks))]
    return CriterionAgreement(
        **dict(figures_of(mark.pair for mark, _ in counting)),
        criterion=verdict.identity.criterion,
        version=verdict.identity.version,
        rubric=verdict.rubric,
        sampled=figures_of(mark.pair for mark, sampled in counting if sampled),
        disputed=sum(Opinions(mark.label for mark in marks).is_disputed for marks in by_case),
    )
