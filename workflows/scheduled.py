"""One turn of a schedule. While it waits for a worker, Temporal skips the turns after it."""

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from activities import contracts
from workflows.options import ACTIVITY

_DUE = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@workflow.defn(name=contracts.SCHEDULED_WORKFLOW)
class ScheduledWorkflow:
    @workflow.run
    async def run(self, schedule_id: int) -> None:
        due = workflow.info().typed_search_attributes.get(_DUE) or workflow.now()
        await workflow.execute_activity(contracts.TAKE_TURN, contracts.Turn(schedule_id, due.timestamp()), **ACTIVITY)
