"""What came of a labelling queue: each run's labels, disputes, agreement between people, and expected answers."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import islice, permutations
from typing import Any

from sqlmodel import col, select

from models.schemas.base import Page, Paging
from models.schemas.experiments import SavedOutputs, SaveOutputs
from models.schemas.labelling import LabelledRun, Labeller, LabelStatus, PeoplesAgreement, SaveExpected
from models.tables.experiments import Experiment
from models.tables.labelling import DrawnRun, LabelQueue
from models.tables.runs import StoredScore
from scoring.labels import krippendorffs_alpha, pairs_agreeing
from scoring.values import canonical
from services.annotations import labels
from services.annotations.labels import Opinions, result_of
from services.annotations.queues import persons_label
from services.core.caller import Caller
from services.core.database import Session
from services.experiments import expected_answers
from services.experiments.expected_answers import OWN_OUTPUT
from services.runs.ids import split_run_id


@dataclass
class Labelled:
    """A run of a queue, with the labels that it got there."""

    position: int
    run_id: str
    by_criterion: dict[str, Opinions]
    rows: list[StoredScore]

    @property
    def corrections(self) -> list[Any]:
        """The different answers that people say it should have given.

        A settlement's is the only one that counts. If it has none, those of the people whom it sides with do.
        """
        opinions = list(self.by_criterion.values())
        given, settlement = opinions[0].own, opinions[0].settlement
        if settlement and settlement.expected is not None:
            return [settlement.expected]
        overruled = {
            row.person
            for each in opinions
            for row in each.own
            if each.settlement and result_of(row) != result_of(each.settlement)
        }
        given = [row for row in given if row.person not in overruled]
        return list({canonical(row.expected): row.expected for row in given if row.expected is not None}.values())

    def status(self, labels_per_run: int) -> LabelStatus:
        opinions = self.by_criterion.values()
        if all(each.settlement for each in opinions):
            return "settled"
        if any(len(each.own) < labels_per_run for each in opinions):
            return "open"
        return "disputed" if any(each.is_disputed for each in opinions) or len(self.corrections) > 1 else "agreed"


async def labelled_runs(db: Session, queue: LabelQueue) -> list[Labelled]:
    """All of the queue's runs, in its order."""
    given = defaultdict(list)
    for row in await db.exec(select(StoredScore).filter_by(queue_id=queue.id).order_by(col(StoredScore.id))):
        given[row.run_id].append(row)
    names = [criterion["name"] for criterion in queue.rubric]
    drawn = select(DrawnRun.position, DrawnRun.run_id).filter_by(queue_id=queue.id).order_by(col(DrawnRun.position))
    return [
        Labelled(at, run, {name: Opinions(row for row in given[run] if row.name == name) for name in names}, given[run])
        for at, run in await db.exec(drawn)
    ]


def run_view(caller: Caller, queue: LabelQueue, run: Labelled) -> LabelledRun:
    """While a run waits for labels, nothing is told that could sway them."""
    status, by_person = run.status(queue.labels_per_run), defaultdict(list)
    for row in run.rows:
        if status != "open" or row.person == labels.person_of(caller):
            by_person[row.person, row.settles].append(row)
    shown = sorted(map(persons_label, by_person.values()), key=lambda label: (label.settles, label.created_at))
    return LabelledRun(position=run.position, status=status, run=None if status == "open" else run.run_id, labels=shown)


def page_of_runs(
    caller: Caller, queue: LabelQueue, runs: list[Labelled], paging: Paging, status: LabelStatus | None
) -> Page[LabelledRun]:
    wanted = (run for run in runs[paging.cursor or 0 :] if status in (None, run.status(queue.labels_per_run)))
    found = list(islice(wanted, paging.limit + 1))
    shown = [run_view(caller, queue, run) for run in found[: paging.limit]]
    return Page(items=shown, next=str(shown[-1].position) if len(found) > paging.limit else None)


def agreement(queue: LabelQueue, runs: list[Labelled]) -> list[PeoplesAgreement]:
    return [_agreement_on(criterion, runs) for criterion in queue.rubric]


def _agreement_on(criterion: dict[str, Any], runs: list[Labelled]) -> PeoplesAgreement:
    name, on_a_scale = criterion["name"], criterion.get("scale") is not None
    given = [own for run in runs if len(own := run.by_criterion[name].own) > 1]
    results = [[result_of(row) for row in own] for own in given]
    agreed, pairs = pairs_agreeing(results)
    answers = [[row.value for row in own] for own in given] if on_a_scale else results
    return PeoplesAgreement(
        criterion=name,
        runs=len(given),
        pairs=pairs,
        agreed=agreed,
        agreement=agreed / pairs if pairs else None,
        alpha=krippendorffs_alpha(answers, numeric=on_a_scale),
    )


def people(runs: list[Labelled]) -> list[Labeller]:
    """Those with the most labels first."""
    names, labelled, pairs, agreed = dict[str, str](), Counter[str](), Counter[str](), Counter[str]()
    for run in runs:
        names |= {row.person: row.given_by or "" for row in run.rows}
        labelled.update({row.person for row in run.rows if not row.settles})
        for opinions in run.by_criterion.values():
            for one, other in permutations(opinions.own, 2):
                pairs[one.person] += 1
                agreed[one.person] += result_of(one) == result_of(other)
    return [
        Labeller(name=names[person], runs=count, pairs=pairs[person], agreed=agreed[person])
        for person, count in labelled.most_common()
    ]


def _expected_of(queue: LabelQueue, run: Labelled) -> Any:
    """People's correction, or else the run's own output if they passed it. None if they have not decided either."""
    if run.status(queue.labels_per_run) not in ("agreed", "settled") or len(run.corrections) > 1:
        return None
    verdicts = {label.passed for each in run.by_criterion.values() if (label := each.standing)} - {None}
    return next(iter(run.corrections), OWN_OUTPUT if verdicts == {True} else None)


async def save_expected(caller: Caller, queue: LabelQueue, request: SaveExpected) -> SavedOutputs:
    runs, destination = await labelled_runs(caller.db, queue), SaveOutputs(**request.model_dump())
    answers = {run.run_id: answer for run in runs if (answer := _expected_of(queue, run)) is not None}
    if queue.experiment_id is None:
        saved = await expected_answers.save_for_production(caller, answers, destination)
    else:
        experiment = await caller.db.get_one(Experiment, queue.experiment_id)
        by_seq = {split_run_id(run_id)[1]: answer for run_id, answer in answers.items()}
        saved = await expected_answers.save_for_runs(caller, experiment, by_seq, destination)
    saved.no_answer += len(runs) - len(answers)
    return saved
