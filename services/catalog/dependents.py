"""What depends on a catalog entry. Whatever would break without it, or check less, keeps it from being deleted."""

from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from sqlmodel import col, func, select

from models.schemas.catalog import Dependent, Dependents
from models.tables.agents import Agent, AgentVersion, Model
from models.tables.base import CatalogEntry
from models.tables.datasets import CollectRule, Dataset
from models.tables.evals import Eval, Evaluator, Schedule, Snapshot
from models.tables.experiments import Experiment, ExperimentProgress
from models.tables.monitors import Monitor
from models.tables.production import UNFINISHED, ProductionRun
from scoring.evaluators import build_evaluator, checks, from_pinned
from scoring.evaluators.base import PinnedEvaluator
from scoring.simulated_user import models_of_user
from services.agents import traffic
from services.agents.drafts import Edits
from services.conversation_tests import store
from services.core.caller import Caller
from services.experiments.reports import counted

Found = AsyncIterator[Dependent]
MOST_RUNS = 10


async def dependents_of(caller: Caller, entry: CatalogEntry) -> Dependents:
    users, erased = _KINDS[type(entry)]
    return Dependents(
        in_use_by=[each async for each in users(caller, entry)] + [each async for each in _running(caller, entry)],
        erased=erased,
        kept=await _kept(caller, entry),
    )


async def _of_agent(caller: Caller, agent: Agent) -> Found:
    for row in await caller.db.exec(caller.own(Eval).filter_by(agent_id=agent.id)):
        yield Dependent(kind="eval", name=row.name, message=f"The eval {row.name!r} tests it. Delete that eval.")
    for schedule in await caller.db.exec(caller.own(Schedule).filter_by(agent_id=agent.id)):
        yield _schedule(schedule)
    for monitor in await caller.db.exec(caller.own(Monitor).filter_by(agent_id=agent.id)):
        message = f"The monitor {monitor.name!r} scores its runs. Delete that monitor."
        yield Dependent(kind="monitor", name=monitor.name, agent=agent.name, message=message)
    collecting = select(CollectRule.dataset_id).filter_by(agent_id=agent.id)
    for dataset in await caller.db.exec(caller.own(Dataset).where(col(Dataset.id).in_(collecting))):
        message = f"The dataset {dataset.name!r} collects its runs. Stop the collecting."
        yield Dependent(kind="dataset", name=dataset.name, message=message)
    if rollout := await traffic.running_rollout(caller.db, agent):
        yield Dependent(kind="rollout", name=rollout.id, message="A rollout is running. Wait for it, or cancel it.")
    invoked = select(ProductionRun.id).filter_by(agent_id=agent.id, source="invoked")
    for run in await caller.db.exec(invoked.where(col(ProductionRun.status).in_(UNFINISHED)).limit(MOST_RUNS)):
        yield Dependent(kind="run", name=run, message="A production run has not ended. Wait for it, or cancel it.")


async def _of_eval(caller: Caller, row: Eval) -> Found:
    for schedule in await caller.db.exec(caller.own(Schedule).filter_by(eval_id=row.id)):
        yield _schedule(schedule)


def _schedule(schedule: Schedule, does: str = "runs it") -> Dependent:
    message = f"The schedule {schedule.name!r} {does}. Delete that schedule."
    return Dependent(kind="schedule", name=schedule.name, message=message)


async def _of_dataset(caller: Caller, dataset: Dataset) -> Found:
    for row in await caller.db.exec(caller.own(Eval).filter_by(dataset_id=dataset.id)):
        yield Dependent(kind="eval", name=row.name, message=f"The eval {row.name!r} runs its items. Delete that eval.")


async def _of_evaluator(caller: Caller, evaluator: Evaluator) -> Found:
    for row in await caller.db.exec(caller.own(Eval)):
        if _names(evaluator, row.evaluators):
            message = f"The eval {row.name!r} scores with it. Take it out of that eval."
            yield Dependent(kind="eval", name=row.name, message=message)
    monitors = select(Monitor, Agent.name).join(Agent).where(Monitor.environment_id == caller.environment_id)
    for monitor, agent in await caller.db.exec(monitors):
        if _names(evaluator, monitor.evaluators):
            message = f"The monitor {monitor.name!r} of {agent!r} scores with it. Take it out of that monitor."
            yield Dependent(kind="monitor", name=monitor.name, agent=agent, message=message)
    async for test in _tests(caller, lambda check: _names(evaluator, [check.get("evaluator")])):
        yield test


async def _of_model(caller: Caller, model: Model) -> Found:
    for judge in await caller.db.exec(caller.own(Evaluator)):
        if _names(model, build_evaluator(judge.kind, judge.config).models().values()):
            message = f"The evaluator {judge.name!r} calls it. Give that evaluator another model."
            yield Dependent(kind="evaluator", name=judge.name, message=message)
    for agent in (await caller.db.exec(caller.own(Agent))).all():
        if places := [place for place, names in await _models_of(caller, agent) if _names(model, names)]:
            message = f"The agent {agent.name!r} names it in {' and '.join(places)}. Move it to another model."
            yield Dependent(kind="agent", name=agent.name, message=message)
    for schedule in await caller.db.exec(caller.own(Schedule)):
        if _names(model, (schedule.options.get("override") or {}).get("models", {}).values()):
            yield _schedule(schedule, "overrides a model with it")
    async for test in _tests(caller, lambda check: _names(model, checks.models_of(check))):
        yield test
    async for user in _played_by(caller, model):
        yield user


async def _played_by(caller: Caller, model: Model) -> Found:
    advice = "has a simulated user that calls it. Give that user another model."
    for row in await caller.db.exec(caller.own(Eval)):
        if _names(model, models_of_user(row.user)):
            yield Dependent(kind="eval", name=row.name, message=f"The eval {row.name!r} {advice}")
    async for agent, test in _every_test(caller):
        if _names(model, models_of_user(test.scenario.user_settings)):
            message = f"The test {test.row.name!r} of {agent.name!r} {advice}"
            yield Dependent(kind="test", name=str(test.row.id), agent=agent.name, message=message)


async def _models_of(caller: Caller, agent: Agent) -> list[tuple[str, Iterable[str]]]:
    """Candidates are left out. They pile up for good, and one that lacks its model is refused when it is run."""
    places = {agent.previous: "the version that it would roll back to", agent.live: "its live version"}
    if rollout := await traffic.running_rollout(caller.db, agent):
        places[rollout.version] = "the version that is being rolled out"
    query = select(AgentVersion).filter_by(agent_id=agent.id).where(col(AgentVersion.number).in_(places))
    drafted = [name for key, name in Edits.of(agent).values.items() if key.startswith("models.")]
    found = [(places[each.number], each.config["models"].values()) for each in await caller.db.exec(query)]
    return [*found, ("its draft", drafted)]


async def _every_test(caller: Caller) -> AsyncIterator[tuple[Agent, store.Test]]:
    for agent in (await caller.db.exec(caller.own(Agent))).all():
        for test in await store.all_tests(caller.db, agent):
            yield agent, test


async def _tests(caller: Caller, uses: Callable[[dict[str, Any]], bool]) -> Found:
    async for agent, test in _every_test(caller):
        if any(map(uses, test.scenario.checks)):
            message = f"The test {test.row.name!r} of {agent.name!r} has a check that uses it. Change that check."
            yield Dependent(kind="test", name=str(test.row.id), agent=agent.name, message=message)


def _names(entry: CatalogEntry, names: Iterable[str | None]) -> bool:
    return not set(entry.names).isdisjoint(names)


def _is_in(entry: CatalogEntry, agent: int, evals: Iterable[dict[str, Any]], models: Iterable[str]) -> bool:
    """Whether an experiment or an applied file holds it. Each of `evals` has an id, a dataset's id and evaluators."""
    pinned: list[PinnedEvaluator] = [evaluator for each in evals for evaluator in each["evaluators"]]
    if isinstance(entry, Model):
        return _names(entry, [*models, *(name for each in pinned for name in from_pinned(each).models().values())])
    if isinstance(entry, Evaluator):
        return _names(entry, [each["name"] for each in pinned])
    if isinstance(entry, Agent):
        return entry.id == agent
    return entry.id in [each["eval_id" if isinstance(entry, Eval) else "dataset_id"] for each in evals]


async def open_snapshots(caller: Caller, entry: CatalogEntry) -> list[Snapshot]:
    """The applied eval files that could still start an experiment with it."""
    query = select(Snapshot, AgentVersion.agent_id).join(AgentVersion)
    query = query.where(Snapshot.environment_id == caller.environment_id, ~col(Snapshot.closed))
    return [
        snapshot
        for snapshot, agent in await caller.db.exec(query)
        if _is_in(entry, agent, [dict(each) for each in snapshot.evals], [model["name"] for model in snapshot.models])
    ]


async def _running(caller: Caller, entry: CatalogEntry) -> Found:
    query = select(Experiment).join(ExperimentProgress).where(ExperimentProgress.status == "running")
    running = (await caller.db.exec(query.where(Experiment.environment_id == caller.environment_id))).all()
    snapshots = {snapshot.id for snapshot in await open_snapshots(caller, entry)} if running else set()
    for each in running:
        own = {"eval_id": each.eval_id or each.main_eval_id, "dataset_id": each.fills_id or each.dataset_id}
        models = [*each.config["models"].values(), *(each.user_models or ())]
        held = _is_in(entry, each.agent_id, [own | {"evaluators": each.evaluators}], models)
        if held or each.snapshot_id in snapshots:
            message = "An experiment with it is running. Wait for it to end, or cancel it."
            yield Dependent(kind="experiment", name=each.id, message=message)


async def _kept(caller: Caller, entry: CatalogEntry) -> list[str]:
    if isinstance(entry, Evaluator):
        return ["The scores that it gave, and its versions."]
    if isinstance(entry, Model):
        return ["The experiments that used it, with their costs."]
    query = select(func.count()).select_from(Experiment).filter_by(**{f"{type(entry).__name__.lower()}_id": entry.id})
    count = (await caller.db.exec(query.where(col(Experiment.kind).in_(("eval", "tests"))))).one()
    kept = [f"{counted(count, 'past experiment')}, with all inputs, outputs and scores."] if count else []
    return kept + (["Its versions, production runs and conversations."] if isinstance(entry, Agent) else [])


_KINDS: dict[type, tuple[Callable[[Caller, Any], Found], list[str]]] = {
    Agent: (_of_agent, ["Its addresses and keys, so production can no longer call it.", "Its draft and its memory."]),
    Eval: (_of_eval, ["Its settings and its gate."]),
    Dataset: (
        _of_dataset,
        [
            "The items that no experiment has run, and its candidates and collect rule.",
            "Its source documents and proposed cases.",
        ],
    ),
    Evaluator: (_of_evaluator, []),
    Model: (_of_model, ["Its key. Candidates that name it can no longer call it."]),
}
