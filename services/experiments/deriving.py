"""Never pay twice: a re-score or a retry is a new experiment that starts with its source's runs."""

from collections.abc import Sequence
from typing import Any

from sqlmodel import col, select

from models.shapes.experiments import Rescoring, Retrying
from models.tables.agents import AgentVersion
from models.tables.evals import Eval
from models.tables.experiments import Experiment
from scoring.values import digest
from services import evaluators, registry, versions
from services.caller import Caller, save
from services.database import after_commit, lock, sql
from services.errors import Conflict, Invalid
from services.experiments import copying, orchestration, pinning, planning, reading, starting, yardsticks
from services.experiments.pinning import Selection

# What a new experiment has of its own, rather than from its source.
_OWN = {"number", "created_at", "status", "stop_reason", "partial", "finished", "frontier", "bets", "baseline_id"}
_OWN |= {"calls", "call_seconds", "spent", "unpriced", "finished_at", "summary", "stop_early"}
_OWN |= {"verdict", "gate", "barred"}


def _successor(caller: Caller, source: Experiment, **settings: Any) -> Experiment:
    own: dict[str, Any] = {
        "id": starting.new_id(),
        **caller.as_starter(),
        "source_id": source.id,
        "root_number": source.line,
    }
    return Experiment(**source.model_dump(exclude=_OWN | own.keys() | settings.keys()), **own, **settings)


async def _derived_from(caller: Caller, source: Experiment, how: str) -> Sequence[Experiment]:
    """The source's retries or re-scores, newest first. Requests for one source take turns, so none is missed."""
    await lock(caller.db, f"derive {source.id}")
    later = select(Experiment).where(Experiment.agent_id == source.agent_id, Experiment.number > source.number)
    derived = later.where(Experiment.source_id == source.id, Experiment.derived_by == how)
    return (await caller.db.exec(derived.order_by(col(Experiment.number).desc()))).all()


async def rescore(caller: Caller, source_id: str, request: Rescoring, key: str | None = None) -> Experiment:
    source = await reading.find_ended(caller, source_id, "eval")
    asked = digest(["rescore", source_id, request.model_dump()])
    if earlier := await starting.started_with(caller, key, asked):
        return earlier
    experiment = _successor(
        caller,
        source,
        derived_by="rescore",
        idempotency_key=key,
        request_digest=asked,
        max_cost=request.max_cost,
        partial=source.partial,
        stop_early=source.stop_early,
        **await _measures(caller, source, request.like),
    )
    experiment.scoring = await yardsticks.scoring_of(caller.db, experiment)
    changed = yardsticks.differing(source.scoring, experiment.scoring)
    if not changed:
        raise Conflict(f"No evaluator has changed since {source.id} was scored, so there is nothing to re-score.")
    for other in await _derived_from(caller, source, "rescore"):
        if (other.status, other.request_digest, other.scoring) == ("running", asked, experiment.scoring):
            return other
    experiment.reused = [name for name in experiment.scoring if name not in changed]
    query = "SELECT item_id FROM experiment_items WHERE experiment_id = :id"
    selection = Selection(item_ids=set((await sql(caller.db, query, id=source.id)).scalars()))
    version = await caller.db.get_one(AgentVersion, source.version_id)
    await pinning.survey_items(caller.db, experiment, version, selection)
    return await _launch(caller, source, experiment, copying.RESCORE)


async def _measures(caller: Caller, source: Experiment, like_id: str | None) -> dict[str, Any]:
    """The evaluators, the compared part and what is required. What the agent was sent stays as it was."""
    place: dict[str, Any] = {"snapshot_id": None}
    if like_id is None:
        if source.branch is not None:
            raise Invalid(f"{source.id} ran on a branch, whose eval is not stored. Name a later run of it.", "like")
        row = await caller.db.get_one(Eval, source.eval_id)
        pinned, mapping, require = await evaluators.pin_evaluators(caller, row.evaluators), row.mapping, row.require
    else:
        like = await reading.find_of_kind(caller, like_id, "eval")
        if changed := yardsticks.differing(like.scoring, await yardsticks.scoring_of(caller.db, like)):
            message = f"The judge model of {', '.join(changed)} has changed since {like.id} ran. Re-score both."
            raise Invalid(message, "like")
        pinned, mapping, require = like.evaluators, like.mapping, like.require
        place = {"snapshot_id": like.snapshot_id}
        if like.branch is not None and source.branch is None:
            # Scores by a branch's evaluators are for that branch alone.
            place |= {"eval_id": None, **like.model_dump(include={"branch", "eval_name", "main_eval_id"})}
    parts = {"input": (source.mapping or {}).get("input"), "expected": (mapping or {}).get("expected")}
    given = {name: part for name, part in parts.items() if part is not None}
    return {"evaluators": pinned, "mapping": given or None, "require": require, **place}


async def retry(caller: Caller, source_id: str, request: Retrying, key: str | None = None) -> Experiment:
    source = await reading.find_ended(caller, source_id, "eval", "fill")
    asked = digest(["retry", source_id, request.model_dump()])
    if earlier := await starting.started_with(caller, key, asked):
        return earlier
    if retries := await _derived_from(caller, source, "retry"):
        if retries[0].status == "running" and retries[0].request_digest == asked:
            return retries[0]
        raise Conflict(
            f"{source.id} was already retried, as {retries[0].id}. If that one has runs missing too, retry it.",
            retried_as=retries[0].id,
        )
    calls, verdicts = await copying.spoiled_in(caller.db, source)
    if not calls and not verdicts:
        raise Conflict(f"No run of {source.id} was spoiled or left unstarted. An agent's own failure stands.")
    if changed := yardsticks.differing(source.scoring, await yardsticks.scoring_of(caller.db, source)):
        raise Conflict(f"The judge model of {', '.join(changed)} has changed since {source.id} ran. Re-score it first.")
    if calls and source.fingerprint != await _fingerprint_now(caller, source):
        raise Conflict(f"A model of this version has changed since {source.id} ran. Start a new experiment.")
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
    return await _launch(caller, source, experiment, copying.RETRY)


async def _fingerprint_now(caller: Caller, source: Experiment) -> str:
    return await versions.fingerprint_for(caller.db, source, await caller.db.get_one(AgentVersion, source.version_id))


async def _launch(caller: Caller, source: Experiment, experiment: Experiment, rule: copying.Rule) -> Experiment:
    await registry.require_keys(caller.db, experiment)
    # Most of its runs need no agent, so a child workflow for each would be all of the wait.
    version = await caller.db.get_one(AgentVersion, source.version_id)
    experiment.pack_size = (
        100 if planning.judge_needs_model(experiment) or planning.agent_needs_model(version) else 1000
    )
    await save(caller.db, experiment)
    await copying.copy_runs(caller.db, source, experiment, rule)
    after_commit(caller.db, lambda: orchestration.try_to_start(experiment))
    return experiment
