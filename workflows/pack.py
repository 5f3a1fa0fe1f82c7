"""The child workflow: one run, or a pack of them."""

import asyncio

from temporalio import workflow

from activities.contracts import CALL_AGENT, JUDGE, PACK_WORKFLOW, Pack, PackResult
from workflows.options import ACTIVITY


@workflow.defn(name=PACK_WORKFLOW)
class RunWorkflow:
    @workflow.run
    async def run(self, pack: Pack) -> PackResult:
        answering = workflow.start_activity(
            CALL_AGENT, pack, task_queue=pack.agent_queue, result_type=PackResult, **ACTIVITY
        )
        # A pack's judge takes outputs as they are committed. A lone run's would have nothing to do but poll.
        if pack.count == 1:
            await answering
        judging = workflow.start_activity(JUDGE, pack, task_queue=pack.judge_queue, **ACTIVITY)
        await asyncio.gather(answering, judging)
        result: PackResult = answering.result()
        return result
