"""The evaluation activity: score a pack's outputs as they are committed."""

import asyncio
from contextlib import suppress
from functools import partial

from temporalio import activity

from activities import contracts
from activities.contracts import Pack
from activities.definition import HandOver, define
from activities.runtime import ExperimentRuntime, runtime_of
from services.core.database import with_db_retry
from services.experiments import limits, run_store
from services.experiments.run_store import STOP_REASONS, Answered

CHUNK = 250
# Outputs that are committed on this worker are announced; those from another are found by looking.
LOOK_EVERY = 0.15
# A short rest lets outputs gather, so that more of them share a read and a commit.
REST = 0.03


@define(contracts.JUDGE)
async def judge(pack: Pack) -> None:
    async with runtime_of(pack.experiment_id) as runtime:
        seqs, announced = range(pack.first, pack.end), asyncio.Event()
        runtime.answer_listeners[seqs] = announced
        try:
            await runtime.while_open(_judge_all(runtime, seqs, announced))
        finally:
            runtime.answer_listeners.pop(seqs, None)


async def _judge_all(runtime: ExperimentRuntime, seqs: range, announced: asyncio.Event) -> None:
    taken: set[int] = set()
    async with asyncio.TaskGroup() as calls:
        while not activity.is_worker_shutdown():
            announced.clear()
            ready, unanswered = await with_db_retry(
                lambda db: run_store.awaiting_scores(db, runtime.experiment.id, seqs)
            )
            fresh = [seq for seq in ready if seq not in taken]
            taken.update(fresh)
            for start in range(0, len(fresh), CHUNK):
                await _judge_some(runtime, fresh[start : start + CHUNK], calls)
            if not unanswered:
                break
            await asyncio.sleep(REST)
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_EVERY):
                    await announced.wait()
    if activity.is_worker_shutdown():
        raise HandOver


async def _judge_some(runtime: ExperimentRuntime, seqs: list[int], calls: asyncio.TaskGroup) -> None:
    panel = runtime.panel
    runs = await with_db_retry(partial(run_store.answered_runs, experiment=runtime.experiment, seqs=seqs))
    await asyncio.to_thread(_apply_rules, runtime, runs)
    due = [run for run in runs if panel.needs_calls(run)]
    await asyncio.gather(*[runtime.verdicts.submit(panel.verdict(run)) for run in runs if not panel.needs_calls(run)])
    for run in due:
        await runtime.judge_slots.acquire()
        calls.create_task(_call_judges(runtime, run)).add_done_callback(lambda _: runtime.judge_slots.release())


def _apply_rules(runtime: ExperimentRuntime, runs: list[Answered]) -> None:
    for run in runs:
        # A thread cannot be cancelled, so it looks for itself.
        if not runtime.closed.done():
            runtime.panel.apply_rules(run)


async def _call_judges(runtime: ExperimentRuntime, run: Answered) -> None:
    if activity.is_worker_shutdown():
        return
    if runtime.stop_reason in limits.OUT_OF_MONEY:
        runtime.panel.skip_calls(run, f"Not judged. {STOP_REASONS[runtime.stop_reason]}")
    usage = await runtime.panel.make_calls(run)
    await runtime.verdicts.submit(runtime.panel.verdict(run, usage))
