"""A judge's verdicts, read out of stored runs. The judge is an evaluator, or the judged checks of an agent's tests.

Labels keep no copy of a run, so an erased one gives nothing here.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Row
from sqlmodel import col, func, select

from activities.contracts import run_id
from models import jsontext
from models.schemas.annotations import JudgedScore, MarkView
from models.schemas.datasets import ItemContent
from models.tables.agents import Agent
from models.tables.evals import Evaluator, EvaluatorVersion
from models.tables.experiments import Experiment
from models.tables.production import ProductionRun
from scoring.errors import Malformed
from scoring.evaluators import KINDS, build_evaluator, checks, from_pinned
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
from services.production import runs
from services.runs import scores
from services.runs.ids import in_experiment
from services.runs.scores import ByEvaluator

# A check has no versions: with another rubric or model it is another criterion.
CHECKS_VERSION = 1


class JudgeId(NamedTuple):
    """An evaluator or the judged checks of an agent's tests."""

    evaluator: str | None = None
    agent_id: int | None = None


@dataclass(frozen=True)
class Subject:
    """The judge that a request is about, and its current version."""

    judge: JudgeId
    version: int
    evaluator: Evaluator | None = None
    agent: Agent | None = None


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
    """The score that a label is about. Runs with the same case and the same result share it."""

    judge: JudgeId
    case_key: str
    criterion: str
    version: int
    passed: bool | None


@dataclass(frozen=True)
class Verdict:
    identity: Identity
    run_id: str
    # Both are None for a production run.
    experiment_id: str | None
    item_id: int | None
    name: str
    rubric: str
    case: Case
    score: Score

    def view(self, mark: MarkView | None = None, marks: Sequence[MarkView] = ()) -> JudgedScore:
        return JudgedScore(
            experiment=self.experiment_id,
            run=self.run_id,
            item_id=self.item_id,
            score=self.name,
            criterion=self.identity.criterion,
            version=self.identity.version,
            rubric=as_asked(self.rubric, self.case),
            input=self.case.input,
            expected=self.case.expected,
            output=self.case.output,
            passed=bool(self.score.passed),
            reason=self.score.reason,
            mark=mark,
            marks=list(marks),
        )


def as_asked(rubric: str, case: Case) -> str:
    """With its placeholders filled in, if the case has what they ask for."""
    try:
        return Text(rubric, case.values.keys()).fill(case.values)
    except Malformed:
        return as_read(rubric)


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


async def verdicts_at(caller: Caller, run_ids: Iterable[str]) -> dict[str, list[Verdict]]:
    """Every judge's scores in these runs, those that are no score included."""
    places = {run: in_experiment(run) for run in run_ids}
    seqs: defaultdict[str, set[int]] = defaultdict(set)
    for experiment_id, seq in filter(None, places.values()):
        seqs[experiment_id].add(seq)
    found: defaultdict[str, list[Verdict]] = defaultdict(list)
    if in_production := [run for run, place in places.items() if place is None]:
        found.update(await _in_production(caller, in_production))
    for experiment_id, wanted in seqs.items():
        experiment = await views.find_experiment(caller, experiment_id)
        for verdict in await verdicts_in(caller.db, experiment, wanted):
            found[verdict.run_id].append(verdict)
    return found


def production_case(run: ProductionRun) -> Case:
    content = runs.redacted_content(run)
    return ItemMapping(None).case(content["input"], None, run.meta, content["output"])


async def _in_production(caller: Caller, run_ids: list[str]) -> dict[str, list[Verdict]]:
    """Those of monitors' judges. Each run is a case of its own."""
    query = runs.own_runs(caller).where(ProductionRun.id == func.any(run_ids)).filter_by(conversation_deleted=False)
    found, given = (await caller.db.exec(query)).all(), await scores.of_runs(caller.db, run_ids)
    rubrics, verdicts = await _stored_rubrics(caller), defaultdict(list)
    for run in found:
        versions = {each.giver.evaluator: each.giver.evaluator_version or 0 for each in given[run.id]}
        for name, evaluator, score in name_scores(list(scores.by_evaluator(given[run.id]).items()), ()):
            if rubric := rubrics.get((evaluator, versions[evaluator]), {}).get(score.name):
                identity = Identity(JudgeId(evaluator), run.id, score.name, versions[evaluator], score.passed)
                verdicts[run.id].append(
                    Verdict(identity, run.id, None, None, name, rubric, production_case(run), score)
                )
    return verdicts


async def _stored_rubrics(caller: Caller) -> dict[tuple[str, int], dict[str, str]]:
    """By the first name and the version of each of the environment's judges."""
    judges = [kind for kind, each in KINDS.items() if each.is_judge]
    query = select(Evaluator, EvaluatorVersion).join(EvaluatorVersion).where(col(EvaluatorVersion.kind).in_(judges))
    return {
        (evaluator.first_name, stored.version): build_evaluator(stored.kind, stored.config).rubrics()
        for evaluator, stored in await caller.db.exec(query.where(Evaluator.environment_id == caller.environment_id))
    }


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
        criteria, case.output = of_evaluators, case.judged_output
    shown = [case.input, case.expected, case.output]
    plain_key = digest(shown)
    for name, evaluator, score in name_scores(list(given.items()), experiment.clashes):
        if criterion := criteria.get((evaluator, score.name)):
            # Through placeholders, two items with the same input and answer may put different questions.
            case_key = key_of_copy(item) or (digest([shown, case.values]) if criterion.reads_item else plain_key)
            identity = Identity(criterion.judge, case_key, criterion.name, criterion.version, score.passed)
            place = (run_id(experiment.id, row.seq), experiment.id, row.item_id)
            yield Verdict(identity, *place, name, criterion.rubric, case, score)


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
