"""The sweep workflow. Each variant has an experiment workflow of its own; this one follows them all."""

from temporalio import workflow

from activities import contracts
from workflows.options import ACTIVITY


@workflow.defn(name=contracts.SWEEP_WORKFLOW)
class SweepWorkflow:
    @workflow.run
    async def run(self, sweep_id: str) -> None:
        await workflow.execute_activity(contracts.REFEREE, sweep_id, **ACTIVITY)
