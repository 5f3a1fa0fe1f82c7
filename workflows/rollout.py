"""The rollout workflow. It has the evidence watched until that decides, however long it takes."""

from temporalio import workflow

from activities import contracts
from workflows.options import ACTIVITY


@workflow.defn(name=contracts.ROLLOUT_WORKFLOW)
class RolloutWorkflow:
    @workflow.run
    async def run(self, rollout_id: str) -> None:
        if not await workflow.execute_activity(contracts.WATCH_ROLLOUT, rollout_id, result_type=bool, **ACTIVITY):
            workflow.continue_as_new(rollout_id)
