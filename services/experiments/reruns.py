"""Re-scores, retries, and running some items again. Each is a new experiment.

The first two start with a copy of their source's runs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlmodel import col, select

from models.schemas.experiments import Again, NewExperiment, Rescoring, Retrying
from models.tables.agents import Agent, AgentVersion
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from models.tables.experiments import Experiment, ExperimentItem, ExperimentProgress, Run
from models.tables.runs import ToolCall
from scoring.values import digest
from services.agents import registry, versions
from services.core.caller import Caller, require_present, save
from services.core.database import Session, after_commit, copy_statement, lock, sql
from services.core.errors import Conflict, Invalid
from services.datasets import items
from services.evaluators import evaluators
from services.experiments import experiment_items, goals, lifecycle, run_store, views
from services.experiments.experiment_items import Selection
from services.experiments.search import Search, find_items
from services.runs import scores
from services.runs.ids import run_id_sql

# The agent answered, and the experiment ended before the output was scored.
_NEVER_SCORED = "(outcome = 'error' AND duration IS NOT NULL AND error_code IN ('cancelled', 'not_started', 'lost'))"
# A retry has the same world, which would raise again. Only another call by the agent could pass: a second chance.
_WORLD_RAISED = """(error_code = 'world_failed' AND strpos(coalesce(details, ''), '"traceback"') > 0)"""
_NEVER_ANSWERED = f"""(
    outcome = 'error' AND (fault = 'platform' OR error_code = 'unreachable')
    AND NOT {_NEVER_SCORED} AND NOT {_WORLD_RAISED}
)"""
# What a new experiment has of its own, rather than from its source.
_OWN = {"number", "created_at", "stop_early", "sweep_id", "hosts"}


class Rule(NamedTuple):
    """SQL conditions on a run of the source. One that meets neither is copied as it is."""

    call_again: str
    score_again: str


RESCORE = Rule("false", "outcome NOT IN ('error', 'asked')")
RETRY = Rule(_NEVER_ANSWERED, f"(fault IS NOT DISTINCT FROM 'judge' OR {_NEVER_SCORED})")


async def spoiled_in(db: Session, source: Experiment) -> tuple[int, int]:
    """How many runs a retry would send to the agent, and how many only to the evaluators."""
    query = f"""
        SELECT count(*) FILTER (WHERE {RETRY.call_again}) AS calls,
            count(*) FILTER (WHERE {RETRY.score_again}) AS scores
        FROM runs WHERE experiment_id = :id
    """
    row = (await sql(db, query, id=source.id)).one()
    return row.calls, row.scores


async def copy_runs(db: Session, source: Experiment, experiment: Experiment, rule: Rule) -> None:
    ids = {"origin": source.id, "id": experiment.id}
    refs = copy_statement(ExperimentItem, {"experiment_id": ":id", "item_result": "NULL"})
    await sql(db, f"{refs} FROM experiment_items old WHERE experiment_id = :origin", **ids)

    again = dict.fromkeys(("outcome", "result_code", "measures", "fault", "error_code", "error"), "NULL") | {
        "state": "'answered'"
    }
    if evaluators.calling_models(experiment.evaluators).isdisjoint(experiment.reused):
        again |= {"judge_tokens": "0", "judge_cost": "0"}
    changed = {name: f"CASE WHEN {rule.score_again} THEN {value} ELSE old.{name} END" for name, value in again.items()}
    query = f"""
        WITH copied AS (
            {copy_statement(Run, changed | {"experiment_id": ":id"})} FROM runs old
            WHERE experiment_id = :origin AND NOT {rule.call_again} RETURNING seq, state
        )
        SELECT seq FROM copied WHERE state = 'done'
    """
    done = (await sql(db, query, **ids)).scalars().all()
    await run_store.update_item_results(db, experiment, done)
    experiment.progress.finished = len(done)

    # A run that is called again goes on from its last attempt, so that a tool that ran for real does not run twice.
    query = f"""
        INSERT INTO runs (experiment_id, seq, state, attempt) SELECT :id, seq, 'pending', attempt FROM runs
        WHERE experiment_id = :origin AND attempt > 0 AND {rule.call_again}
    """
    await sql(db, query, **ids)
    query = f"""
        {copy_statement(ToolCall, {"run_id": run_id_sql(":id", "run.seq")})} FROM runs run, LATERAL (
            SELECT * FROM tool_calls
            WHERE run_id = {run_id_sql(":origin", "run.seq")} OFFSET 0
        ) old WHERE run.experiment_id = :id
    """
    await sql(db, query, **ids)
    await scores.copy(db, source.id, experiment.id)


def _successor(caller: Caller, source: Experiment, **settings: Any) -> Experiment:
    own: dict[str, Any] = {
        "id": lifecycle.new_id(),
        **caller.as_starter(),
        "source_id": source.id,
        "root_number": source.line,
        "progress": ExperimentProgress(**source.progress.model_dump(include={"dataset_version", "accepted_by"})),
    }
    return Experiment(**source.model_dump(exclude=_OWN | own.keys() | settings.keys()), **own, **settings)


async def _derived_from(caller: Caller, source: Experiment, how: str) -> Sequence[Experiment]:
    """The source's retries or re-scores, newest first. Requests for one source share a lock, so none is missed."""
    await lock(caller.db, f"derive {source.id}")
    later = select(Experiment).where(Experiment.agent_id == source.agent_id, Experiment.number > source.number)
    derived = later.where(Experiment.source_id == source.id, Experiment.derived_by == how)
    return (await caller.db.exec(derived.order_by(col(Experiment.number).desc()))).all()


async def rescore(caller: Caller, source_id: str, request: Rescoring, key: str | None = None) -> Experiment:
    source = await views.find_ended(caller, source_id, "eval")
    asked = digest(["rescore", source_id, request.model_dump()])
    if earlier := await lifecycle.started_with(caller, key, asked):
        return earlier
    experiment = _successor(
        caller,
        source,
        derived_by="rescore",
        idempotency_key=key,
        request_digest=asked,
        max_cost=request.max_cost,
        hosts=request.hosts,
        stop_early=source.stop_early,
        **await _scoring(caller, source, request.like),
    )
    experiment.progress.partial = source.progress.partial
    experiment.scoring = await evaluators.fingerprints_of(caller.db, experiment)
    changed = evaluators.differing(source.scoring, experiment.scoring)
    if request.against not in (None, source.opponent_id):
        experiment.opponent_id = (await views.find_ended(caller, request.against or "", "eval")).id
        changed += experiment.scoring.keys() - evaluators.absolute(experiment).keys()
    if not changed:
        raise Conflict(f"No evaluator has changed since {source.id} was scored, so there is nothing to re-score.")
    for other in await _derived_from(caller, source, "rescore"):
        if (other.progress.status, other.request_digest, other.scoring) == ("running", asked, experiment.scoring):
            return other
    experiment.reused = [name for name in experiment.scoring if name not in changed]
    query = "SELECT item_id FROM experiment_items WHERE experiment_id = :id"
    selection = Selection(item_ids=set((await sql(caller.db, query, id=source.id)).scalars()))
    version = await caller.db.get_one(AgentVersion, source.version_id)
    refs = await experiment_items.survey_items(caller.db, experiment, version, selection)
    goals.check(experiment)
    # One that is re-scored to serve as a baseline needs no preferences of its own.
    if request.like is None:
        await lifecycle.fix_other_sides(caller.db, experiment, refs)
    return await _launch(caller, source, experiment, RESCORE)


async def _scoring(caller: Caller, source: Experiment, like_id: str | None) -> dict[str, Any]:
    """The evaluators, the compared part and what is required. What the agent was sent stays as it was."""
    place: dict[str, Any] = {"snapshot_id": None}
    if like_id is None:
        if source.branch is not None:
            raise Invalid(f"{source.id} ran on a branch, whose eval is not stored. Name a later run of it.", "like")
        row = await caller.db.get_one(Eval, source.eval_id)
        pinned, mapping = await evaluators.pin_evaluators(caller, row.evaluators), row.mapping
        place |= row.model_dump(include={"require", "goal"})
    else:
        like = await views.find_of_kind(caller, like_id, "eval")
        if changed := evaluators.differing(like.scoring, await evaluators.fingerprints_of(caller.db, like)):
            message = f"The judge model of {', '.join(changed)} has changed since {like.id} ran. Re-score both."
            raise Invalid(message, "like")
        pinned, mapping = like.evaluators, like.mapping
        place = like.model_dump(include={"snapshot_id", "require", "goal"})
        if like.branch is not None and source.branch is None:
            # Scores by a branch's evaluators are for that branch alone.
            place |= {"eval_id": None, **like.model_dump(include={"branch", "eval_name", "main_eval_id"})}
    parts = {"input": (source.mapping or {}).get("input"), "expected": (mapping or {}).get("expected")}
    given = {name: part for name, part in parts.items() if part is not None}
    return {"evaluators": pinned, "mapping": given or None, **place}


async def retry(caller: Caller, source_id: str, request: Retrying, key: str | None = None) -> Experiment:
    source = await views.find_ended(caller, source_id, "eval", "fill")
    asked = digest(["retry", source_id, request.model_dump()])
    if earlier := await lifecycle.started_with(caller, key, asked):
        return earlier
    if retries := await _derived_from(caller, source, "retry"):
        if retries[0].progress.status == "running" and retries[0].request_digest == asked:
            return retries[0]
        raise Conflict(
            f"{source.id} was already retried, as {retries[0].id}. If that one has runs missing too, retry it.",
            retried_as=retries[0].id,
        )
    calls, verdicts = await spoiled_in(caller.db, source)
    if not calls and not verdicts:
        stands = "An agent's own failure stands, and so does an exception in its world."
        raise Conflict(f"No run of {source.id} was spoiled or left unstarted. {stands}")
    if changed := evaluators.differing(source.scoring, await evaluators.fingerprints_of(caller.db, source)):
        raise Conflict(f"The judge model of {', '.join(changed)} has changed since {source.id} ran. Re-score it first.")
    if calls and source.fingerprint != await _fingerprint_now(caller, source):
        raise Conflict(f"A model of this version has changed since {source.id} ran. Start a new experiment.")
    if calls and registry.pointed_elsewhere(source.user_models, await registry.models_for(caller.db, source)):
        raise Conflict(f"The simulated user's model has changed since {source.id} ran. Start a new experiment.")
    experiment = _successor(
        caller,
        source,
        derived_by="retry",
        idempotency_key=key,
        request_digest=asked,
        max_cost=request.max_cost,
        endpoint_id=request.endpoint or source.endpoint_id,
        reused=list(source.scoring),
    )
    return await _launch(caller, source, experiment, RETRY)


async def again(caller: Caller, source_id: str, request: Again, key: str | None = None) -> Experiment:
    """Run the items of some of an experiment's runs afresh, with them and their eval as those are now."""
    source = await views.find_ended(caller, source_id, "eval")
    if source.branch is not None:
        raise Conflict(f"{source.id} ran on a branch, whose eval is not stored. There, use `shipworthy run --failed`.")
    name = await views.stored_eval(caller, source)
    if name is None or (await caller.find(Eval, name)).dataset_id != source.dataset_id:
        raise Conflict(f"The eval of {source.id} is gone, or now has another dataset.")
    wanted = Search.of(request.only)
    dataset = await caller.db.get_one(Dataset, source.dataset_id)
    in_draft = await items.items_by_id(caller.db, dataset, await find_items(caller, source, wanted))
    if not in_draft:
        raise Conflict(f"No run of {source.id} matches, or the dataset no longer has its item.")
    number = (await caller.db.get_one(AgentVersion, source.version_id)).number
    options = source.model_dump(include={"repeats", "concurrency", "pack_size"}) | {"version": number}
    if request.version in (None, number) and request.override is None:
        options |= source.model_dump(include={"override", "label"})
    options |= request.model_dump(exclude={"only"}, exclude_none=True) | {"items": sorted(in_draft)}
    return await lifecycle.start_eval(caller, name, NewExperiment.model_validate(options), key)


async def _fingerprint_now(caller: Caller, source: Experiment) -> str:
    return await versions.fingerprint_for(caller.db, source, await caller.db.get_one(AgentVersion, source.version_id))


async def _launch(caller: Caller, source: Experiment, experiment: Experiment, rule: Rule) -> Experiment:
    require_present(await caller.db.get_one(Agent, source.agent_id))
    if source.eval_id is not None:
        require_present(await caller.db.get_one(Eval, source.eval_id))
    await registry.require_keys(caller.db, experiment)
    # Most of its runs need no agent, so a child workflow for each would be all of the wait.
    version = await caller.db.get_one(AgentVersion, source.version_id)
    experiment.pack_size = lifecycle.largest_pack(experiment, version)
    await save(caller.db, experiment)
    await copy_runs(caller.db, source, experiment, rule)
    after_commit(caller.db, lambda: lifecycle.try_to_start(experiment))
    return experiment
