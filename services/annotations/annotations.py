"""Annotations, which the API calls marks: the sample to review, marking scores right or wrong, and agreement.

Every judged run is as likely to come up in the sample as any other, whatever the judge said of it.
"""

import random
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from sqlmodel import col, delete, select

from models.schemas.annotations import Agreement, CriterionAgreement, Figures, JudgedScore, NewMark, Sample
from models.schemas.base import Page, Paging
from models.tables.base import now
from models.tables.conversations import Annotation
from models.tables.experiments import Experiment, ExperimentProgress
from scoring.statistics import cohens_kappa, wilson
from services.annotations.verdicts import (
    Identity,
    Place,
    Subject,
    Verdict,
    annotations_of,
    annotations_on,
    verdicts_at,
    verdicts_in,
)
from services.core.caller import Caller, read_page, save
from services.core.database import Session, lock
from services.core.errors import Invalid, NotFound
from services.experiments import cases, views
from services.runs.ids import split_run_id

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
        verdicts = [each for place in places for each in found[place] if each.identity.judge == subject.judge]
        annotations = await annotations_on(caller, verdicts)
        for verdict in verdicts:
            if verdict.score.passed is not None and verdict.identity not in annotations:
                drawn.setdefault(verdict.identity, verdict)
    return Sample(version=version, seed=seed, items=[verdict.view(None) for verdict in list(drawn.values())[:size]])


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
        await _lock(caller.db, f"agent {experiment.agent_id}")
    verdict = _named(await verdicts_in(caller.db, experiment, [seq]), request.score)
    await _lock(caller.db, f"{caller.environment_id} {verdict.identity.case_key}")
    return verdict


async def find_annotation(caller: Caller, request: NewMark) -> Annotation:
    """The annotation that `request` would replace. Nobody else can set one until the transaction ends."""
    verdict = await _locked_verdict(caller, request)
    if annotation := (await annotations_on(caller, [verdict])).get(verdict.identity):
        return annotation
    raise NotFound("This score has no mark.")


async def set_annotation(caller: Caller, request: NewMark) -> JudgedScore:
    """Marking a score again replaces its annotation, whoever made it."""
    verdict = await _locked_verdict(caller, request)
    experiment_id, seq = verdict.place
    annotation = (await annotations_on(caller, [verdict])).get(verdict.identity) or Annotation(
        **verdict.identity.judge._asdict(),
        case_key=verdict.identity.case_key,
        criterion=verdict.identity.criterion,
        version=verdict.identity.version,
        passed=bool(verdict.identity.passed),
        environment_id=caller.environment_id,
        rubric=verdict.rubric,
        experiment_id=experiment_id,
        seq=seq,
        item_id=verdict.item_id,
        # A change of mind does not change how the score was come upon.
        sampled=request.sampled,
    )
    annotation.is_right, annotation.marked_by, annotation.created_at = request.right, caller.name, now()
    return verdict.view(await save(caller.db, annotation))


async def _lock(db: Session, what: str) -> None:
    await lock(db, f"annotations {what}")


def _named(verdicts: Sequence[Verdict], name: str) -> Verdict:
    verdict = next((each for each in verdicts if each.name == name), None)
    if verdict is None:
        known = ", ".join(each.name for each in verdicts) or "none"
        raise Invalid(f"A judge gave this run no score of that name; it gave: {known}.", "score")
    if verdict.score.passed is None:
        raise Invalid("The judge gave no verdict here, so there is none to mark. Retry the experiment.", "score")
    return verdict


async def remove_annotation(caller: Caller, annotation_id: int) -> None:
    await caller.db.delete(await caller.get(Annotation, annotation_id))


async def forget_test(db: Session, agent_id: int, test_id: int) -> None:
    """Delete a removed test's annotations, since each holds its check's rubric."""
    await _lock(db, f"agent {agent_id}")
    await db.exec(delete(Annotation).filter_by(agent_id=agent_id, item_id=test_id))


async def scores_of_runs(caller: Caller, runs: Sequence[str]) -> list[JudgedScore]:
    """The scores of these runs that can be marked, each with its annotation if it has one."""
    found = await verdicts_at(caller, map(split_run_id, runs))
    verdicts = [each for given in found.values() for each in given if each.score.passed is not None]
    annotations = await annotations_on(caller, verdicts)
    return [verdict.view(annotations.get(verdict.identity)) for verdict in verdicts]


async def list_annotations(
    caller: Caller,
    subject: Subject,
    paging: Paging,
    *,
    criterion: str | None = None,
    version: int | None = None,
    right: bool | None = None,
) -> Page[JudgedScore]:
    """Newest first."""
    query = annotations_of(caller, subject.judge)
    for column, wanted in (
        (Annotation.criterion, criterion),
        (Annotation.version, version),
        (Annotation.is_right, right),
    ):
        if wanted is not None:
            query = query.where(column == wanted)
    annotations, cursor = await read_page(caller.db, query, Annotation.id, paging, newest_first=True)
    verdicts = await annotated_verdicts(caller, annotations)
    return Page(items=[verdicts[Identity.of(annotation)].view(annotation) for annotation in annotations], next=cursor)


async def annotated_verdicts(caller: Caller, annotations: Sequence[Annotation]) -> dict[Identity, Verdict]:
    places = [(annotation.experiment_id, annotation.seq) for annotation in annotations]
    return {each.identity: each for given in (await verdicts_at(caller, places)).values() for each in given}


def figures_of(verdicts: Iterable[tuple[bool, bool]]) -> Figures:
    """From pairs of whether the judge passed a case, and whether a person would."""
    counts = Counter(verdicts)
    annotations, agreed = counts.total(), counts[True, True] + counts[False, False]
    return Figures(
        marks=annotations,
        agreed=agreed,
        agreement=agreed / annotations if annotations else None,
        interval=wilson(agreed / annotations, annotations) if annotations else None,
        kappa=cohens_kappa(counts.elements()),
        false_passes=counts[True, False],
        should_fail=counts[True, False] + counts[False, False],
        false_fails=counts[False, True],
        should_pass=counts[False, True] + counts[True, True],
    )


async def agreement_of(caller: Caller, subject: Subject) -> Agreement:
    query = annotations_of(caller, subject.judge).order_by(col(Annotation.version).desc(), col(Annotation.criterion))
    groups: defaultdict[tuple[int, str], list[Annotation]] = defaultdict(list)
    for annotation in await caller.db.exec(query):
        groups[annotation.version, annotation.criterion].append(annotation)
    return Agreement(criteria=[_of_criterion(annotations) for annotations in groups.values()])


def _of_criterion(annotations: list[Annotation]) -> CriterionAgreement:
    return CriterionAgreement(
        **dict(figures_of((annotation.passed, annotation.should_pass) for annotation in annotations)),
        **annotations[0].model_dump(include={"criterion", "version", "rubric"}),
        sampled=figures_of(
            (annotation.passed, annotation.should_pass) for annotation in annotations if annotation.sampled
        ),
    )
