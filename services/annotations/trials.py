"""Trying a judge's config against people's marks, without saving it.

A trial is an experiment whose runs start out answered, on a copy of the marked cases that no dataset list shows.
"""

from collections import defaultdict
from typing import Any

from sqlmodel import col, func, select

from models import jsontext
from models.schemas.annotations import NewTrial, Trial, TriedCriterion
from models.schemas.experiments import RunOptions
from models.tables.agents import Agent, AgentVersion
from models.tables.datasets import Dataset
from models.tables.experiments import Experiment
from models.tables.production import ProductionRun
from scoring.evaluators import from_pinned
from scoring.scores import Case
from scoring.values import digest
from services.annotations import verdicts as judge_verdicts
from services.annotations.agreement import Mark, all_marks, figures_of, judged_view, standing
from services.annotations.verdicts import Identity, JudgeId, Verdict, verdicts_in
from services.core.caller import Caller, save
from services.core.database import after_commit, copy_rows
from services.core.errors import Conflict, Invalid, NotFound
from services.core.preconditions import etag_of
from services.datasets import items
from services.evaluators import evaluators
from services.experiments import experiment_items, lifecycle, views
from services.experiments.cases import as_item
from services.experiments.experiment_items import ItemRef

KIND = "trial"
PACK_SIZE = 100
DISAGREEMENTS_SHOWN = 100


async def start_trial(caller: Caller, request: NewTrial, key: str | None = None) -> Experiment:
    subject = await judge_verdicts.find_subject(caller, request.evaluator)
    asked = digest([KIND, request.model_dump()])
    if earlier := await lifecycle.started_with(caller, key, asked):
        return earlier
    [pinned] = await evaluators.pin_evaluators(caller, [request.evaluator])
    pinned["saved_config"] = pinned["config"]
    if request.config is not None:
        await evaluators.check_config(caller, pinned["kind"], request.config)
        pinned["config"] = request.config
    names = list(from_pinned(pinned).rubrics())
    newest = _newest(await all_marks(caller, subject.judge, with_cases=True))
    marks = await _outside_sessions(caller, [mark for (_, name), mark in newest.items() if name in names])
    if not marks:
        raise Invalid("No criterion of these names has a mark to try it against. Mark some scores first.", "config")
    marked = {verdict.identity.case_key: verdict.case for verdict, _ in marks}

    version = await _any_version(caller, marks)
    rows, refs = await _store_cases(caller, marked)
    options = RunOptions(concurrency=request.concurrency, max_cost=request.max_cost, pack_size=PACK_SIZE)
    settings: dict[str, Any] = {"evaluators": [pinned], "score_names": names, "items": len(refs)}
    settings |= {
        "kind": KIND,
        "capability": version.capabilities[0]["name"],
        "idempotency_key": key,
        "request_digest": asked,
    }
    experiment = await save(caller.db, await lifecycle.outline(caller, version, rows, options, **settings))
    await _store_runs(caller, experiment, dict(zip(refs, marked.values(), strict=True)))
    after_commit(caller.db, lambda: lifecycle.try_to_start(experiment))
    return experiment


async def _outside_sessions(caller: Caller, marks: list[Mark]) -> list[Mark]:
    """A copy of a session's run would outlast its conversation, and could show a builder a held-out test."""
    marked = ProductionRun.id == func.any([mark.verdict.run_id for mark in marks])
    turns = set(await caller.db.exec(select(ProductionRun.id).where(marked, col(ProductionRun.session).is_not(None))))
    return [mark for mark in marks if mark.verdict.run_id not in turns]


async def _any_version(caller: Caller, marks: list[Mark]) -> AgentVersion:
    """Every experiment is on some version. A trial's is never called, and a production run may have had none."""
    if source := next(filter(None, (mark.verdict.experiment_id for mark in marks)), None):
        return await caller.db.get_one(AgentVersion, (await caller.db.get_one(Experiment, source)).version_id)
    query = select(AgentVersion).join(Agent, col(Agent.id) == AgentVersion.agent_id)
    query = query.where(Agent.environment_id == caller.environment_id).order_by(
        col(Agent.deleted), col(AgentVersion.id)
    )
    if version := (await caller.db.exec(query.limit(1))).first():
        return version
    raise Conflict("A trial runs as an experiment, and no agent here has a version. Add one; it will not be called.")


def _newest(marks: dict[Identity, list[Mark]]) -> dict[tuple[str, str], Mark]:
    """By case and criterion, over all versions: what people would say does not depend on what the judge did."""
    counting = filter(None, map(standing, marks.values()))
    return {
        (mark.verdict.identity.case_key, mark.verdict.identity.criterion): mark
        for mark in sorted(counting, key=lambda mark: mark.label.created_at)
    }


async def _store_cases(caller: Caller, cases: dict[str, Case]) -> tuple[Dataset, list[ItemRef]]:
    rows = Dataset(environment_id=caller.environment_id, purpose="trial")
    await save(caller.db, rows)
    ids = await items.add_items(caller.db, rows, [as_item(case, key) for key, case in cases.items()])
    return rows, [ItemRef(item_id, rows.revision, pair_key=item_id) for item_id in ids]


async def _store_runs(caller: Caller, experiment: Experiment, cases: dict[ItemRef, Case]) -> None:
    refs = list(cases)
    # It shuffles them into the order of their runs.
    await experiment_items.store_items(caller.db, experiment, refs)
    runs = ((experiment.id, seq, "answered", jsontext.to_store(cases[ref].output), 0) for seq, ref in enumerate(refs))
    await copy_rows(caller.db, "runs (experiment_id, seq, state, output, cost)", runs)


async def read_trial(caller: Caller, trial_id: str, wait: float = 0) -> Trial:
    """The trial's figures against the marks as they are now, so correcting one needs no new call."""
    if (await views.find_experiment(caller, trial_id)).kind != KIND:
        raise NotFound(f"There is no trial {trial_id!r}.")
    experiment = await views.wait_for(caller, trial_id, wait)
    [pinned] = experiment.evaluators
    marks = _newest(await all_marks(caller, JudgeId(evaluator=pinned["name"])))
    verdicts = (
        []
        if experiment.progress.status == "running"
        else await verdicts_in(caller.db, experiment, range(experiment.runs))
    )
    tried: defaultdict[str, list[tuple[Verdict, Mark]]] = defaultdict(list)
    for verdict in sorted(verdicts, key=lambda each: each.item_id or 0):
        if mark := marks.get((verdict.identity.case_key, verdict.identity.criterion)):
            tried[verdict.identity.criterion].append((verdict, mark))
    against = [
        (verdict, mark)
        for pairs in tried.values()
        for verdict, mark in pairs
        if verdict.score.passed is (not mark.label.passed)
    ]
    view = await views.view_of(caller, experiment)
    return Trial(
        **view.model_dump(include={"id", "status", "message", "spent"}),
        evaluator=pinned["name"],
        config=pinned["config"],
        saved_config=pinned.get("saved_config"),
        evaluator_etag=etag_of({"config": pinned.get("saved_config")}),
        cases=experiment.runs,
        finished=experiment.progress.finished,
        criteria=[_compared(name, tried[name]) for name in experiment.score_names if name in tried],
        disagreements=[judged_view(verdict, [mark], mark.label) for verdict, mark in against[:DISAGREEMENTS_SHOWN]],
    )


def _compared(criterion: str, pairs: list[tuple[Verdict, Mark]]) -> TriedCriterion:
    judged = [(verdict.score.passed, *mark.pair) for verdict, mark in pairs if verdict.score.passed is not None]
    return TriedCriterion(
        criterion=criterion,
        before=figures_of((before, wanted) for _, before, wanted in judged),
        after=figures_of((after, wanted) for after, _, wanted in judged),
        fixed=sum(before != wanted == after for after, before, wanted in judged),
        broken=sum(before == wanted != after for after, before, wanted in judged),
        no_score=len(pairs) - len(judged),
        cause=next((verdict.score.reason for verdict, _ in pairs if verdict.score.passed is None), None),
    )
