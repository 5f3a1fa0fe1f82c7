"""The monitor workflow. It runs while a monitor has work, and is started again when there is more."""

from temporalio import workflow

from activities import contracts
from workflows.options import ACTIVITY


@workflow.defn(name=contracts.MONITOR_WORKFLOW)
class MonitorWorkflow:
    @workflow.run
    async def run(self, work: contracts.MonitorWork) -> None:
        await workflow.execute_activity(contracts.SCORE_RUNS, work, task_queue=work.queue, **ACTIVITY)
