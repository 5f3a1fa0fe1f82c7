"""Keeps a workflow behind every unfinished invoked run, whatever crashed in between."""

from temporalio.client import WorkflowExecutionStatus

from activities import contracts
from models.tables.agents import AgentVersion
from services import temporal
from services.database import sql, transaction
from services.experiments.closing import LOST
from services.experiments.planning import agent_needs_model
from services.production import steps

CHECK_SECONDS = 10

_DUE = """
    UPDATE invocations SET checked_at = now() WHERE run_id = ANY(ARRAY(
        SELECT run_id FROM invocations JOIN production_runs ON id = run_id
        WHERE status = 'running' AND checked_at < now() - make_interval(secs => :seconds)
        ORDER BY checked_at LIMIT 200 FOR NO KEY UPDATE OF invocations SKIP LOCKED
    )) RETURNING run_id, version_id, attempt > 0 AND NOT calling
"""


async def try_to_start(run_id: str, version: AgentVersion) -> None:
    queue = contracts.MODEL_QUEUE if agent_needs_model(version) else contracts.ENGINE_QUEUE
    await temporal.try_to_start(contracts.INVOKE_WORKFLOW, contracts.Invoke(run_id, queue), run_id)


async def try_to_wake(run_id: str) -> None:
    await temporal.try_to_signal(run_id, contracts.DECIDED_SIGNAL)


async def look_after_invocations() -> None:
    async with transaction() as db:
        due = (await sql(db, _DUE, seconds=CHECK_SECONDS)).all()
    for run_id, version_id, between_calls in due:
        status = await temporal.workflow_status(run_id)
        if status is None:
            async with transaction() as db:
                version = await db.get_one(AgentVersion, version_id)
            await try_to_start(run_id, version)
        elif status != WorkflowExecutionStatus.RUNNING:
            async with transaction() as db:
                await steps.end(db, run_id, "failed", LOST)
        elif between_calls:
            await try_to_wake(run_id)
