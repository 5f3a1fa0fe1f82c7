"""Starting an experiment: everything that it tests is pinned before the request is answered."""

import secrets
from typing import Any

from sqlmodel import col, select

from models.shapes.experiments import NewExperiment, RunOptions
from models.tables.agents import Agent, AgentVersion
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from models.tables.experiments import Experiment
from scoring.values import digest
from services import evaluators, prompt_targets, registry, versions
from services.caller import Caller, save
from services.database import after_commit, lock
from services.errors import Conflict
from services.experiments import baselines, orchestration, pinning, yardsticks
from services.experiments.pinning import Selection


async def start_eval(
    caller: Caller, name: str, request: NewExperiment, key: str | None = None, schedule_id: int | None = None
) -> Experiment:
    row = await caller.find(Eval, name)
    asked = digest(["eval", name, request.model_dump()])
    if earlier := await started_with(caller, key, asked):
        return earlier
    agent = await caller.db.get_one(Agent, row.agent_id)
    version = await versions.runnable_version(caller.db, agent, request.version)
    experiment = await outline(
        caller,
        version,
        await caller.db.get_one(Dataset, row.dataset_id),
        request,
        eval_id=row.id,
        capability=row.capability,
        mapping=row.mapping,
        evaluators=await evaluators.pin_evaluators(caller, row.evaluators),
        repeats=request.repeats or row.repeats,
        live_tools=row.live_tools,
        require=row.require,
        idempotency_key=key,
        request_digest=asked,
        schedule_id=schedule_id,
    )
    return await launch_eval(caller, experiment, version, request, request.origin)


async def launch_eval(
    caller: Caller, experiment: Experiment, version: AgentVersion, request: NewExperiment, origin: str | None
) -> Experiment:
    experiment.stop_early, experiment.sample = request.stop_early, request.sample
    return await launch(caller, experiment, version, Selection(origin, sample=request.sample, seed=request.seed or 0))


async def started_with(caller: Caller, key: str | None, request_digest: str) -> Experiment | None:
    """The experiment that an Idempotency-Key already started. Two requests with one key take turns."""
    if key is None:
        return None
    await lock(caller.db, f"start {caller.environment_id} {key}")
    query = select(Experiment).where(Experiment.environment_id == caller.environment_id)
    earlier = (await caller.db.exec(query.where(col(Experiment.idempotency_key) == key))).first()
    if earlier and earlier.request_digest != request_digest:
        raise Conflict("This key already started an experiment with a different request.", "Idempotency-Key")
    return earlier


def new_id() -> str:
    return f"exp_{secrets.token_hex(6)}"


async def outline(
    caller: Caller, version: AgentVersion, dataset: Dataset, options: RunOptions, **settings: Any
) -> Experiment:
    """An unsaved experiment on a version and a dataset's draft. `settings` are further columns."""
    override = versions.changes_in(options.override)
    experiment = Experiment(
        id=new_id(),
        environment_id=caller.environment_id,
        agent_id=version.agent_id,
        version_id=version.id,
        fingerprint="",
        endpoint_id=options.endpoint,
        override=override,
        config=versions.overridden(version.config, override),
        dataset_id=dataset.id,
        dataset_revision=dataset.revision,
        concurrency=options.concurrency,
        pack_size=options.pack_size,
        max_cost=options.max_cost,
        seed=secrets.randbits(32) if options.seed is None else options.seed,
        live_version=(await caller.db.get_one(Agent, version.agent_id)).live,
        **caller.as_starter(),
        **settings,
    )
    experiment.fingerprint = await versions.fingerprint_for(caller.db, experiment, version)
    experiment.scoring = await yardsticks.scoring_of(caller.db, experiment)
    return experiment


async def launch(caller: Caller, experiment: Experiment, version: AgentVersion, selection: Selection) -> Experiment:
    """Pin the items, save the experiment, and start its workflow once the request commits."""
    models = await registry.models_for(caller.db, experiment)
    prompt_targets.require_runnable(version, experiment.override, models)
    pins = await pinning.survey_items(caller.db, experiment, version, selection)
    if experiment.stop_early:
        experiment.baseline_id = await baselines.to_settle_against(
            caller.db, experiment, {pin.pair_key for pin in pins}
        )
    await save(caller.db, experiment)
    await pinning.store_pins(caller.db, experiment, pins)
    after_commit(caller.db, lambda: orchestration.try_to_start(experiment))
    return experiment
