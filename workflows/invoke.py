"""A production run: call the agent, wait for a person whenever it asks, and call it again."""

from temporalio import workflow

from activities.contracts import DECIDED_SIGNAL, INVOKE_AGENT, INVOKE_WORKFLOW, Invoke
from workflows.options import ACTIVITY


@workflow.defn(name=INVOKE_WORKFLOW)
class InvokeWorkflow:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=DECIDED_SIGNAL)
    def wake(self) -> None:
        """Only a hint: the activity reads from Postgres whether the run may go on."""
        self._woken = True

    @workflow.run
    async def run(self, invoke: Invoke) -> None:
        while not await workflow.execute_activity(INVOKE_AGENT, invoke.run_id, task_queue=invoke.queue, **ACTIVITY):
            await workflow.wait_condition(lambda: self._woken)
            self._woken = False
