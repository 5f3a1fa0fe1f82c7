"""The workflow's first step: publish the pinned revision, and say how to spread the runs."""

from sqlmodel import col, select

from activities.contracts import ENGINE_QUEUE, MODEL_QUEUE, Plan
from models.tables.agents import AgentVersion
from models.tables.experiments import Experiment
from runtime.settings import settings
from services import datasets
from services.database import Session
from services.experiments import spending


def agent_needs_model(version: AgentVersion) -> bool:
    return bool(version.target["kind"] == "prompt")


def judge_needs_model(experiment: Experiment) -> bool:
    return any(evaluator["kind"] == "ai_judge" for evaluator in experiment.evaluators)


async def publish_and_plan(db: Session, experiment_id: str) -> Plan:
    experiment = await db.get_one(Experiment, experiment_id, with_for_update=True)
    if experiment.branch is None:
        published = await datasets.publish_revision(db, experiment.dataset_id, experiment.dataset_revision)
        experiment.dataset_version = published.number
    if spending.is_watched(experiment):
        await spending.advance(db, experiment)
    version = await db.get_one(AgentVersion, experiment.version_id)
    return Plan(
        runs=experiment.runs,
        concurrency=experiment.concurrency,
        agent_queue=MODEL_QUEUE if agent_needs_model(version) else ENGINE_QUEUE,
        judge_queue=MODEL_QUEUE if judge_needs_model(experiment) else ENGINE_QUEUE,
        pack_size=experiment.pack_size,
        children_per_history=settings().children_per_history,
        seconds_per_run=await _known_speed(db, experiment),
    )


async def _known_speed(db: Session, experiment: Experiment) -> float | None:
    """From the last experiment on this version or, failing that, on this agent."""
    query = (
        select(col(Experiment.call_seconds) / col(Experiment.calls))
        .where(Experiment.agent_id == experiment.agent_id, Experiment.calls > 0)
        .order_by((col(Experiment.version_id) == experiment.version_id).desc(), col(Experiment.number).desc())
    )
    return (await db.exec(query.limit(1))).first()
