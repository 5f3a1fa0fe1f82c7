"""A judge's verdicts, read out of stored runs. The judge is an evaluator, or the judged checks of an agent's tests.

Annotations keep no copy of a run, so an erased one gives nothing here.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Row
from sqlmodel import col, or_
from sqlmodel.sql.expression import SelectOfScalar

from activities.contracts import run_id
from models import jsontext
from models.schemas.annotations import JudgedScore, MarkView
from models.schemas.datasets import ItemContent
from models.tables.agents import Agent
from models.tables.conversations import Annotation
from models.tables.evals import Evaluator
from models.tables.experiments import Experiment
from scoring.errors import Malformed
from scoring.evaluators import KINDS, checks, from_pinned
from scoring.evaluators.base import PinnedEvaluator
from scoring.mapping import CASE_ROOTS, ItemMapping
from scoring.scores import Case, Score, name_scores
from scoring.templates import Text, as_read, meaning
from scoring.values import digest
from services.core.caller import Caller
from services.core.database import Session, int_array, sql
from services.core.errors import Forbidden, Invalid
from services.evaluators.evaluators import BRANCH_VERSION
from services.experiments import cases, experiment_items, views
from services.experiments.cases import case_of, key_of_copy
from services.runs import scores
from services.runs.scores import ByEvaluator

# A check has no versions: with another rubric or model it is another criterion.
CHECKS_VERSION = 1
Place = tuple[str, int]
"""A run, as its experiment's id and its `seq`."""


class JudgeId(NamedTuple):
    """An evaluator or the judged checks of an agent's tests, as an annotation's two columns."""

    evaluator: str | None = None
    agent_id: int | None = None


@dataclass(frozen=True)
class Subject:
    """The judge that a request is about, and its current version."""

    judge: JudgeId
    version: int
    evaluator: Evaluator | None = None
    agent: Agent | None = None


def annotations_of(caller: Caller, judge: JudgeId) -> SelectOfScalar[Annotation]:
    return caller.own(Annotation).filter_by(**judge._asdict())


async def find_subject(caller: Caller, evaluator: str | None = None, agent: str | None = None) -> Subject:
    if evaluator is not None and agent is None:
        row = await caller.find(Evaluator, evaluator)
        if not KINDS[row.kind].is_judge:
            raise Invalid(f"{row.name!r} is of kind {row.kind}; only a judge has scores to mark.", "evaluator")
        return Subject(JudgeId(evaluator=row.first_name), row.version, evaluator=row)
    if agent is None or evaluator is not None:
        raise Invalid("Name either an `evaluator`, or an `agent` for the judged checks of its tests.", "evaluator")
    if not caller.reads_held_out:
        raise Forbidden("A builder cannot read the marks on tests, since any of them may be held out.")
    owner = await caller.find(Agent, agent)
    return Subject(JudgeId(agent_id=owner.id), CHECKS_VERSION, agent=owner)


class Identity(NamedTuple):
    """The score that an annotation is about. Runs with the same case and the same result share it."""

    judge: JudgeId
    case_key: str
    criterion: str
    version: int
    passed: bool | None

    @classmethod
    def of(cls, annotation: Annotation) -> "Identity":
        judge = JudgeId(annotation.evaluator, annotation.agent_id)
        return cls(judge, annotation.case_key, annotation.criterion, annotation.version, annotation.passed)


@dataclass(frozen=True)
class Verdict:
    identity: Identity
    place: Place
    item_id: int
    name: str
    rubric: str
    case: Case
    score: Score

    def view(self, annotation: Annotation | None) -> JudgedScore:
        return JudgedScore(
            experiment=self.place[0],
            run=run_id(*self.place),
            item_id=self.item_id,
            score=self.name,
            criterion=self.identity.criterion,
            version=self.identity.version,
            rubric=self._rubric_as_asked(),
            input=self.case.input,
            expected=self.case.expected,
            output=self.case.output,
            passed=bool(self.score.passed),
            reason=self.score.reason,
            mark=self._mark_view(annotation) if annotation else None,
        )

    def _rubric_as_asked(self) -> str:
        try:
            return Text(self.rubric, self.case.values.keys()).fill(self.case.values)
        except Malformed:
            return as_read(self.rubric)

    def _mark_view(self, annotation: Annotation) -> MarkView:
        right = annotation.should_pass == self.score.passed
        return MarkView(
            id=annotation.id,
            right=right,
            sampled=annotation.sampled,
            marked_by=annotation.marked_by,
            marked_at=annotation.created_at,
        )


class _Criterion(NamedTuple):
    judge: JudgeId
    name: str
    version: int
    rubric: str
    # Some rubric of its evaluator has a placeholder.
    reads_item: bool = False


_RUNS = """
    SELECT run.*, ei.item_id FROM unnest(CAST(:seqs AS int[])) AS wanted,
    LATERAL (
        SELECT seq, output, details FROM runs
        WHERE experiment_id = :id AND seq = wanted AND state = 'done' OFFSET 0
    ) run,
    LATERAL (
        SELECT item_id FROM experiment_items WHERE experiment_id = :id AND position = wanted / :repeats OFFSET 0
    ) ei
"""


async def verdicts_at(caller: Caller, places: Iterable[Place]) -> dict[Place, list[Verdict]]:
    """Every judge's scores in these runs, those that are no score included."""
    seqs: defaultdict[str, set[int]] = defaultdict(set)
    for experiment_id, seq in places:
        seqs[experiment_id].add(seq)
    found: defaultdict[Place, list[Verdict]] = defaultdict(list)
    for experiment_id, wanted in seqs.items():
        experiment = await views.find_experiment(caller, experiment_id)
        for verdict in await verdicts_in(caller.db, experiment, wanted):
            found[verdict.place].append(verdict)
    return found


async def verdicts_in(db: Session, experiment: Experiment, seqs: Collection[int]) -> list[Verdict]:
    rows = (await sql(db, _RUNS, id=experiment.id, seqs=int_array(seqs), repeats=experiment.repeats)).all()
    items, mapping = (
        await experiment_items.items_for(db, experiment, [row.seq for row in rows]),
        ItemMapping(experiment.mapping),
    )
    criteria = _of_evaluators(experiment)
    given = await scores.of_runs(db, (run_id(experiment.id, row.seq) for row in rows))
    return [
        verdict
        for row in rows
        if (own := scores.by_evaluator(given[run_id(experiment.id, row.seq)]))
        for verdict in _of_run(experiment, mapping, items[row.seq], row, own, criteria)
    ]


def _of_run(
    experiment: Experiment,
    mapping: ItemMapping,
    item: ItemContent,
    row: Row[Any],
    given: ByEvaluator,
    of_evaluators: dict[tuple[str, str], _Criterion],
) -> Iterator[Verdict]:
    read = jsontext.stored
    case = case_of(mapping, item, read(row.output), read(row.details) or {})
    if experiment.kind == cases.KIND:
        criteria, case = _of_checks(experiment, item), checks.judged_case(case)
    else:
        criteria = of_evaluators
    shown = [case.input, case.expected, case.output]
    plain_key = digest(shown)
    for name, evaluator, score in name_scores(list(given.items()), experiment.clashes):
        if criterion := criteria.get((evaluator, score.name)):
            # Through placeholders, two items with the same input and answer may put different questions.
            case_key = key_of_copy(item) or (digest([shown, case.values]) if criterion.reads_item else plain_key)
            identity = Identity(criterion.judge, case_key, criterion.name, criterion.version, score.passed)
            yield Verdict(identity, (experiment.id, row.seq), row.item_id, name, criterion.rubric, case, score)


def _of_evaluators(experiment: Experiment) -> dict[tuple[str, str], _Criterion]:
    found = {}
    for pinned in experiment.evaluators:
        rubrics, key = from_pinned(pinned).rubrics(), JudgeId(evaluator=pinned["name"])
        reads_item = any(Text(rubric, CASE_ROOTS).paths for rubric in rubrics.values())
        for name, rubric in rubrics.items():
            criterion = _criterion_name(experiment, pinned, name)
            found[pinned["name"], name] = _Criterion(key, criterion, pinned["version"], rubric, reads_item)
    return found


def _criterion_name(experiment: Experiment, pinned: PinnedEvaluator, name: str) -> str:
    """All that branches changed have `BRANCH_VERSION`, so there the name must tell configs and models apart."""
    return name if pinned["version"] != BRANCH_VERSION else f"{name}@{experiment.scoring[pinned['name']][:6]}"


def _of_checks(experiment: Experiment, item: ItemContent) -> dict[tuple[str, str], _Criterion]:
    """Checks that put one rubric to one model are one criterion, whichever tests they are in."""
    models = {name: model for each in experiment.evaluators for name, model in each.get("models", {}).items()}
    return {
        (cases.CRITERIA, check["id"]): _Criterion(
            JudgeId(agent_id=experiment.agent_id),
            f"check-{digest([models.get(check['model']), meaning(check['rubric'])])[:8]}",
            CHECKS_VERSION,
            check["rubric"],
        )
        for check in cases.Scenario.of(item).checks
        if check["op"] == checks.JUDGED
    }


async def annotations_on(caller: Caller, verdicts: Collection[Verdict]) -> dict[Identity, Annotation]:
    query = caller.own(Annotation).where(
        or_(
            col(Annotation.evaluator).in_({each.identity.judge.evaluator for each in verdicts}),
            col(Annotation.agent_id).in_({each.identity.judge.agent_id for each in verdicts}),
        ),
        col(Annotation.case_key).in_({each.identity.case_key for each in verdicts}),
    )
    return {Identity.of(annotation): annotation for annotation in await caller.db.exec(query)}
