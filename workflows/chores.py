"""Workflows of a single step."""

from temporalio import workflow

from activities import contracts
from workflows.options import ACTIVITY


@workflow.defn(name=contracts.PURGE_WORKFLOW)
class PurgeWorkflow:
    @workflow.run
    async def run(self) -> int:
        purged: int = await workflow.execute_activity(contracts.PURGE, None, result_type=int, **ACTIVITY)
        return purged


@workflow.defn(name=contracts.BUILDER_WORKFLOW)
class BuilderWorkflow:
    @workflow.run
    async def run(self, proposal_id: int) -> None:
        await workflow.execute_activity(contracts.PROPOSE, proposal_id, task_queue=contracts.MODEL_QUEUE, **ACTIVITY)
