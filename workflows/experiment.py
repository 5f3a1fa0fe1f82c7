"""The experiment workflow: publish the dataset, fan the runs out in packs, finish."""

import asyncio
from math import ceil

from temporalio import workflow
from temporalio.exceptions import ActivityError, ChildWorkflowError, WorkflowAlreadyStartedError

from activities import contracts
from activities.contracts import MODEL_QUEUE, Ending, ExperimentInput, Pack, PackResult, Plan
from workflows.options import ACTIVITY

# A child costs about 80 ms of CPU. These bound when one per run still keeps up with the agent.
SINGLES_PER_SECOND = 4
SINGLES_AT_ONCE = 50
SECONDS_PER_PACK = 5
LARGEST_PACK = 1000
# A model call costs about 10 ms of CPU, and a pack stays on one worker: smaller packs spread the load.
LARGEST_MODEL_PACK = 100
# Packs that may linger over a slow last run while later ones keep the slots full.
SPARE_PACKS = 14
MOST_OPEN = 1000


def pack_size(plan: Plan) -> int:
    if plan.pack_size:
        return plan.pack_size
    largest = LARGEST_MODEL_PACK if MODEL_QUEUE in (plan.agent_queue, plan.judge_queue) else LARGEST_PACK
    if plan.seconds_per_run is None:
        return 1 if plan.runs <= SINGLES_AT_ONCE else largest
    at_once = min(plan.concurrency, plan.runs)
    rate = at_once / max(plan.seconds_per_run, 0.001)
    if rate <= SINGLES_PER_SECOND and at_once <= SINGLES_AT_ONCE:
        return 1
    return min(largest, max(ceil(rate * SECONDS_PER_PACK), at_once))


def open_packs(plan: Plan) -> int:
    """Enough to fill the slots twice over, so that a freed slot never waits for Temporal."""
    return min(ceil(2 * plan.concurrency / pack_size(plan)) + SPARE_PACKS, MOST_OPEN)


@workflow.defn(name=contracts.EXPERIMENT_WORKFLOW)
class ExperimentWorkflow:
    @workflow.init
    def __init__(self, start: ExperimentInput) -> None:
        self._id = start.experiment_id
        self._next_run = start.next_run
        self._open: list[asyncio.Task[None]] = []
        self._cancel_requested = False
        self._halted = False

    @workflow.signal(name=contracts.CANCEL_SIGNAL)
    def cancel(self) -> None:
        self._cancel_requested = True

    @workflow.run
    async def run(self, start: ExperimentInput) -> None:
        try:
            plan = start.plan or await workflow.execute_activity(
                contracts.PUBLISH, self._id, result_type=Plan, **ACTIVITY
            )
            await self._fan_out(plan)
        except (asyncio.CancelledError, ActivityError):
            await self._finish("cancelled" if self._cancelled() else "failed")
            raise
        if self._has_more(plan):
            workflow.continue_as_new(ExperimentInput(self._id, plan, self._next_run))
        await self._finish("cancelled" if self._cancelled() else "completed")

    def _cancelled(self) -> bool:
        # An operator's cancel can be swallowed when it arrives together with a child's result, so ask as well.
        return self._cancel_requested or workflow.cancellation_reason() is not None

    def _has_more(self, plan: Plan) -> bool:
        return self._next_run < plan.runs and not self._halted and not self._cancelled()

    async def _fan_out(self, plan: Plan) -> None:
        for _ in range(plan.children_per_history):
            await self._wait_until_open(open_packs(plan) - 1)
            if not self._has_more(plan):
                break
            count = min(pack_size(plan), plan.runs - self._next_run)
            pack = Pack(self._id, self._next_run, count, plan.agent_queue, plan.judge_queue)
            self._next_run = pack.end
            self._open.append(asyncio.create_task(self._run_pack(plan, pack)))
        # Children do not outlive this history, so all must end before it continues as new.
        await self._wait_until_open(0)

    async def _wait_until_open(self, most: int) -> None:
        while len(self._open) > most and not self._cancelled():
            await workflow.wait_condition(lambda: self._cancelled() or any(task.done() for task in self._open))
            for task in [task for task in self._open if task.done()]:
                self._open.remove(task)
                task.result()

    async def _run_pack(self, plan: Plan, pack: Pack) -> None:
        try:
            result: PackResult = await workflow.execute_child_workflow(
                contracts.PACK_WORKFLOW,
                pack,
                id=_child_id(pack),
                result_type=PackResult,
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            )
        except (ChildWorkflowError, WorkflowAlreadyStartedError):
            await workflow.execute_activity(contracts.ABANDON, pack, **ACTIVITY)
            return
        self._halted |= result.halted
        # A small experiment keeps the size it began with: there is too little left to gain from a change.
        if result.seconds_per_run is not None and plan.runs > SINGLES_AT_ONCE:
            known = plan.seconds_per_run or result.seconds_per_run
            plan.seconds_per_run = (known + result.seconds_per_run) / 2

    async def _finish(self, status: contracts.EndStatus) -> None:
        """Children that are still open are cancelled when this workflow closes."""
        await workflow.execute_activity(contracts.FINISH, Ending(self._id, status), **ACTIVITY)


def _child_id(pack: Pack) -> str:
    if pack.count == 1:
        return contracts.run_id(pack.experiment_id, pack.first)
    return f"{pack.experiment_id}-runs-{pack.first + 1}-to-{pack.end}"
