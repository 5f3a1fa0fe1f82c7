"""The child workflow: one run, or a pack of them."""

import asyncio
from contextlib import suppress

from temporalio import workflow

from activities.contracts import CALL_AGENT, DECIDED_SIGNAL, JUDGE, PACK_WORKFLOW, Pack, PackResult
from workflows.options import ACTIVITY

# A decision's signal is lost if Temporal is away just then, so a pack with held runs also looks this often.
LOOK_AGAIN_SECONDS = 60


@workflow.defn(name=PACK_WORKFLOW)
class RunWorkflow:
    def __init__(self) -> None:
        self._decided = False

    @workflow.signal(name=DECIDED_SIGNAL)
    def decided(self) -> None:
        self._decided = True

    @workflow.run
    async def run(self, pack: Pack) -> PackResult:
        # A pack's judge takes outputs as they are committed. A lone run's would have nothing to do but poll.
        result = await self._answer_and_judge(pack, side_by_side=pack.count > 1 and not pack.resumed)
        if result.held:
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._decided, timeout=LOOK_AGAIN_SECONDS)
            # People can take weeks, so each wait ends its history.
            pack.resumed = True
            workflow.continue_as_new(pack)
        return result

    async def _answer_and_judge(self, pack: Pack, *, side_by_side: bool) -> PackResult:
        answering = workflow.start_activity(
            CALL_AGENT, pack, task_queue=pack.agent_queue, result_type=PackResult, **ACTIVITY
        )
        if not side_by_side:
            await answering
        judging = workflow.start_activity(JUDGE, pack, task_queue=pack.judge_queue, **ACTIVITY)
        await asyncio.gather(answering, judging)
        result: PackResult = answering.result()
        return result
