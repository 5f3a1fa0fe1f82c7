"""How an experiment starts and ends.

Everything that it tests is fixed before the request is answered. After its end it has exactly one row for each item
and repeat, and never changes. Temporal only decides what runs next; results never come from there.
"""

import secrets
from collections.abc import Sequence
from typing import Any

from sqlmodel import col, select
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from activities import contracts
from activities.contracts import ENGINE_QUEUE, MODEL_QUEUE, EndStatus, Plan
from models.enums import StopReason
from models.schemas.experiments import NewExperiment, RunOptions
from models.tables.agents import Agent, AgentVersion
from models.tables.base import now
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from models.tables.experiments import Experiment, ExperimentProgress
from models.tables.runs import Hold
from runtime.settings import settings
from scoring.simulated_user import models_of_user
from scoring.statistics import Bets
from scoring.values import digest
from services.agents import registry, versions
from services.core import temporal
from services.core.caller import Caller, save
from services.core.database import Session, after_commit, lock, sql, transaction
from services.core.errors import Conflict, Forbidden, Invalid
from services.datasets import datasets
from services.evaluators import evaluators
from services.experiments import baselines, experiment_items, gates, goals, limits, measures, run_store, views
from services.experiments.experiment_items import ItemRef, Selection
from services.experiments.run_store import STOP_REASONS
from services.experiments.summaries import summarize
from services.experiments.views import answers_need_model, judge_needs_model
from services.runs import holds
from services.runs.answers import LOST, Failure


def _search_attributes(experiment: Experiment) -> TypedSearchAttributes:
    # Ids, because a name is a user's text and the embedded Temporal has no sign-in.
    ids = {"Environment": experiment.environment_id, "Agent": experiment.agent_id, "Eval": experiment.eval_id}
    return TypedSearchAttributes(
        [
            SearchAttributePair(SearchAttributeKey.for_keyword(f"Shipworthy{kind}"), str(value))
            for kind, value in ids.items()
            if value is not None
        ]
    )


async def try_to_start(experiment: Experiment) -> None:
    start = contracts.ExperimentInput(experiment.id)
    await temporal.try_to_start(contracts.EXPERIMENT_WORKFLOW, start, experiment.id, _search_attributes(experiment))


async def try_to_signal_cancel(experiment_id: str) -> None:
    """The database's flag is what stops the work; without this signal the workflow only ends a little later."""
    await temporal.try_to_signal(experiment_id, contracts.CANCEL_SIGNAL)


async def start_eval(
    caller: Caller, name: str, request: NewExperiment, key: str | None = None, **settings: Any
) -> Experiment:
    """`settings` are further columns, such as its schedule's id."""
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
        world=row.world,
        user=row.user,
        require=row.require,
        idempotency_key=key,
        request_digest=asked,
        **{"goal": row.goal, **settings},
    )
    return await launch_eval(caller, experiment, version, request, request.origin)


async def launch_eval(
    caller: Caller, experiment: Experiment, version: AgentVersion, request: NewExperiment, origin: str | None
) -> Experiment:
    experiment.sqlmodel_update(request.model_dump(include={"stop_early", "sample", "label"}))
    await pin_user_models(caller.db, experiment, [experiment.user])
    experiment.opponent_id = request.against and (await views.find_ended(caller, request.against, "eval")).id
    return await launch(
        caller,
        experiment,
        version,
        Selection(origin, picked=request.items, sample=request.sample, seed=request.seed or 0),
    )


async def pin_user_models(db: Session, experiment: Experiment, users: Sequence[dict[str, Any] | None]) -> None:
    """Note the models of these simulated users' settings, and what their names stand for."""
    if names := {name for user in users for name in models_of_user(user)}:
        known = registry.meanings(await registry.models_for(db, experiment))
        if unknown := names - known.keys():
            raise Invalid(f"A simulated user needs the model {min(unknown)!r}, which is not registered.", "user")
        experiment.user_models = {name: known[name] for name in names}


async def started_with(caller: Caller, key: str | None, request_digest: str) -> Experiment | None:
    """The experiment that an Idempotency-Key already started. Two requests with one key share a lock."""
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
        hosts=options.hosts,
        override=override,
        config=versions.overridden(version.config, override),
        dataset_id=dataset.id,
        dataset_revision=dataset.revision,
        concurrency=options.concurrency,
        pack_size=options.pack_size,
        max_cost=options.max_cost,
        seed=secrets.randbits(32) if options.seed is None else options.seed,
        live_version=(await caller.db.get_one(Agent, version.agent_id)).live,
        progress=ExperimentProgress(),
        **caller.as_starter(),
        **settings,
    )
    experiment.fingerprint = await versions.fingerprint_for(caller.db, experiment, version)
    experiment.scoring = await evaluators.fingerprints_of(caller.db, experiment)
    return experiment


async def launch(caller: Caller, experiment: Experiment, version: AgentVersion, selection: Selection) -> Experiment:
    """Fix the items, save the experiment, and start its workflow once the request commits."""
    models = await registry.models_for(caller.db, experiment)
    versions.require_runnable(version, experiment.override, models)
    refs = await experiment_items.survey_items(caller.db, experiment, version, selection)
    goals.check(experiment)
    await fix_other_sides(caller.db, experiment, refs)
    await save(caller.db, experiment)
    await experiment_items.store_items(caller.db, experiment, refs)
    after_commit(caller.db, lambda: try_to_start(experiment))
    return experiment


async def fix_other_sides(db: Session, experiment: Experiment, refs: Sequence[ItemRef]) -> None:
    """Choose now what it is compared with while it runs: by pairwise evaluators, and to stop early."""
    if experiment.opponent_id is None and goals.preferences_of(experiment):
        opponent = await baselines.choose(db, experiment, {ref.pair_key for ref in refs})
        experiment.opponent_id = opponent.id if opponent else None
    if experiment.stop_early and experiment.source_id is None:
        baseline = await baselines.to_settle_against(db, experiment, {ref.pair_key for ref in refs})
        experiment.progress.baseline_id = baseline.id
        experiment.progress.bets = Bets(on=await goals.to_bet_on(db, experiment, baseline)).to_json()


def largest_pack(experiment: Experiment, version: AgentVersion) -> int:
    """For an experiment that is not worth a child workflow for each run."""
    return 100 if judge_needs_model(experiment) or answers_need_model(experiment, version) else 1000


async def _locked(db: Session, experiment_id: str) -> Experiment:
    await run_store.lock_progress(db, experiment_id)
    return await db.get_one(Experiment, experiment_id, populate_existing=True)


async def publish_and_plan(db: Session, experiment_id: str) -> Plan:
    experiment = await _locked(db, experiment_id)
    if experiment.branch is None:
        published = await datasets.publish_revision(db, experiment.dataset_id, experiment.dataset_revision)
        experiment.progress.dataset_version = published.number
    if limits.is_watched(experiment):
        await limits.advance(db, experiment.progress, experiment.repeats)
    version = await db.get_one(AgentVersion, experiment.version_id)
    return Plan(
        runs=experiment.runs,
        concurrency=experiment.concurrency,
        agent_queue=MODEL_QUEUE if answers_need_model(experiment, version) else ENGINE_QUEUE,
        judge_queue=MODEL_QUEUE if judge_needs_model(experiment) else ENGINE_QUEUE,
        pack_size=experiment.pack_size,
        children_per_history=settings().children_per_history,
        seconds_per_run=await _known_speed(db, experiment),
    )


async def _known_speed(db: Session, experiment: Experiment) -> float | None:
    """Seconds per call in the last experiment on this version or, failing that, on this agent."""
    query = (
        select(col(ExperimentProgress.call_seconds) / col(ExperimentProgress.calls))
        .join(Experiment)
        .where(Experiment.agent_id == experiment.agent_id, ExperimentProgress.calls > 0)
        .order_by((col(Experiment.version_id) == experiment.version_id).desc(), col(Experiment.number).desc())
    )
    return (await db.exec(query.limit(1))).first()


def unfinished(stop_reason: StopReason | None) -> Failure:
    """The error of a run that its experiment did not get to."""
    if stop_reason is None:
        return LOST
    code = {"cancelled": "cancelled", "failed": "lost"}.get(stop_reason, "not_started")
    return Failure(code, "platform", STOP_REASONS[stop_reason])


async def close(db: Session, experiment_id: str, status: EndStatus) -> Experiment:
    """End the experiment and store its summary, verdict and gate. Safe to repeat: the first ending stands."""
    experiment = await _locked(db, experiment_id)
    progress = experiment.progress
    if progress.status != "running":
        return experiment
    status = "cancelled" if progress.stop_reason == "cancelled" else status
    reason = progress.stop_reason if status == "completed" else status
    if progress.finished < experiment.runs:
        await run_store.fail_runs(db, experiment, range(experiment.runs), unfinished(reason), answered_too=True)
    if experiment.kind == "tests" or experiment.live_tools:
        await holds.cancel_holds(db, Hold.experiment_id == experiment.id)
        await sql(db, "DELETE FROM checkpoints WHERE experiment_id = :id", id=experiment.id)
    await sql(db, "DELETE FROM memory WHERE experiment_id = :id", id=experiment.id)
    numbers = await measures.counted(db, experiment) if experiment.kind == "eval" else None
    summary = await summarize(db, experiment, numbers)
    # A limit that was reached by the very last run cut nothing short.
    cut_short = reason is not None and (
        status != "completed" or summary.faults["platform"] + summary.faults["judge"] > 0
    )
    progress.status, progress.stop_reason = status, reason if cut_short else None
    # A re-score of a partial experiment is partial from the start.
    progress.partial |= cut_short
    progress.summary, progress.finished_at = summary.model_dump(), now()
    await experiment_items.store_index(db, experiment)
    if numbers is not None:
        await measures.store(db, experiment, numbers)
    await gates.decide_at_end(db, experiment)
    return experiment


async def stop(db: Session, experiment_ids: Sequence[str], reason: StopReason) -> None:
    """Have these experiments start no more calls. Only a cancel overrules an earlier reason."""
    query = """
        UPDATE experiment_progress SET stop_reason = :reason
        WHERE experiment_id = ANY(:ids) AND status = 'running' AND (stop_reason IS NULL OR :cancelled)
    """
    await sql(db, query, ids=list(experiment_ids), reason=reason, cancelled=reason == "cancelled")


async def cancel(experiment_id: str) -> None:
    """Cancel without a worker's help. The flag is committed first, so that calls stop at once."""
    async with transaction() as db:
        await stop(db, [experiment_id], "cancelled")
        flagged = (await run_store.read_progress(db, experiment_id)).status == "running"
    if flagged:
        async with transaction() as db:
            await close(db, experiment_id, "cancelled")
        await try_to_signal_cancel(experiment_id)


async def cancel_for(caller: Caller, experiment: Experiment) -> None:
    is_own = (experiment.token_id, experiment.account_id) == (caller.token_id, caller.account_id)
    if caller.role == "builder" and not is_own:
        raise Forbidden("A builder may cancel only the experiments that it started.")
    # Give the request's connection back: many cancels at once must not each hold one while they wait for another.
    await caller.db.commit()
    await cancel(experiment.id)
