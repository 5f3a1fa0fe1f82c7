"""What an experiment would cost, from the last one on its version."""

from typing import Any

from sqlmodel import col

from models.schemas.experiments import Estimate, NewExperiment, Summary
from models.tables.agents import Agent, AgentVersion
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from models.tables.experiments import Experiment, ExperimentProgress
from services.agents import registry, versions
from services.agents.prices import Prices
from services.core.caller import Caller
from services.core.database import sql
from services.evaluators import evaluators
from services.experiments import views
from services.experiments.reports import counted

RECENT = 20
_PER_CALL = """
    SELECT avg(duration) AS seconds, avg(cost) AS cost, avg(input_tokens) AS input_tokens,
        avg(output_tokens) AS output_tokens, avg(user_cost) AS user_cost
    FROM runs WHERE experiment_id = :id AND duration IS NOT NULL
"""


async def estimate(caller: Caller, name: str, request: NewExperiment) -> Estimate:
    db, row = caller.db, await caller.find(Eval, name)
    version = await versions.runnable_version(db, await db.get_one(Agent, row.agent_id), request.version)
    models = versions.overridden(version.config, versions.changes_in(request.override))["models"]
    items = (await db.get_one(Dataset, row.dataset_id)).items
    runs = min(len(request.items or ()) or items, request.sample or items) * (request.repeats or row.repeats)
    last = await _last_on(caller, row, version, models)
    if last is None or last.progress.summary is None:
        message = f"{counted(runs, 'run')}. The cost is unknown until this eval has run on version {version.number}."
        return Estimate(runs=runs, cost=None, message=message)

    call = (await sql(db, _PER_CALL, id=last.id)).one()
    per_run, basis = call.cost, f"going by {last.id}"
    if last.config["models"] != models:
        tokens = {
            kind: float(count) for kind, count in call._asdict().items() if "tokens" in kind and count is not None
        }
        prices = Prices((await registry.models_of(db, caller.environment_id)).values())
        # Tokens are counted by run, so they can be priced afresh only where one model used them all.
        per_run = prices.cost([{"model": model, **tokens} for model in models.values()]) if len(models) == 1 else None
        basis += ", which ran other models"
    agent_cost = None if per_run is None else per_run * runs
    judge_cost = await _judge_cost(caller, row, last, runs)
    user_cost = 0 if row.user is None else None if call.user_cost is None else call.user_cost * runs
    cost = (
        None if agent_cost is None or judge_cost is None or user_cost is None else agent_cost + judge_cost + user_cost
    )
    return Estimate(
        runs=runs,
        cost=cost,
        agent_cost=agent_cost,
        judge_cost=judge_cost,
        user_cost=user_cost,
        seconds=call.seconds * max(1, runs / request.concurrency),
        based_on=last.id,
        message=f"{counted(runs, 'run')} {price_text(cost)}, {basis}.",
    )


def price_text(cost: float | None) -> str:
    return "at an unknown cost" if cost is None else f"for about ${cost:,.{2 if cost >= 0.1 else 4}f}"


async def _last_on(caller: Caller, row: Eval, version: AgentVersion, models: dict[str, str]) -> Experiment | None:
    """The newest that called the agent, with these models if a recent one did."""
    query = views.own_experiments(caller).where(Experiment.eval_id == row.id, Experiment.version_id == version.id)
    query = query.where(ExperimentProgress.status != "running")
    recent = (await caller.db.exec(query.order_by(col(Experiment.number).desc()).limit(RECENT))).all()
    alike = [each for each in recent if each.user == row.user]
    timed = [each for each in alike if each.progress.summary and _is_typical(each.progress.summary)]
    return next((each for each in timed if each.config["models"] == models), timed[0] if timed else None)


def _is_typical(summary: dict[str, Any]) -> bool:
    """Calls that mostly failed, as on a wrong key, cost little and say nothing of those that work."""
    answered = summary["finished"] - summary["outcomes"]["error"]
    return summary["p95_duration"] is not None and summary["faults"]["agent"] <= answered


async def _judge_cost(caller: Caller, row: Eval, last: Experiment, runs: int) -> float | None:
    judges = evaluators.calling_models(await evaluators.pin_evaluators(caller, row.evaluators))
    if not judges:
        return 0
    summary = Summary(**last.progress.summary or {})
    judged = summary.finished - summary.outcomes["error"] - summary.outcomes["asked"] - summary.faults["judge"]
    if summary.judge_cost is None or not judges <= last.scoring.keys() or not judged:
        return None
    return summary.judge_cost / judged * runs
