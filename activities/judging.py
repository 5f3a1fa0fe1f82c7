"""The judge activity: score a pack's outputs as they are committed."""

import asyncio
from contextlib import suppress
from functools import partial

from temporalio import activity

from activities import contracts
from activities.contracts import Pack
from activities.definition import HandOver, define
from activities.station import Station, station_of
from services.database import patiently
from services.experiments import spending, work
from services.experiments.results import STOP_REASONS
from services.experiments.work import Answered

CHUNK = 250
# Outputs that are committed on this worker are announced; those from another are found by looking.
LOOK_EVERY = 0.15
# A short rest lets outputs gather, so that more of them share a read and a commit.
REST = 0.03


@define(contracts.JUDGE)
async def judge(pack: Pack) -> None:
    async with station_of(pack.experiment_id) as station:
        seqs, announced = range(pack.first, pack.end), asyncio.Event()
        station.answer_listeners[seqs] = announced
        try:
            await station.while_open(_judge_all(station, seqs, announced))
        finally:
            station.answer_listeners.pop(seqs, None)


async def _judge_all(station: Station, seqs: range, announced: asyncio.Event) -> None:
    taken: set[int] = set()
    async with asyncio.TaskGroup() as calls:
        while not activity.is_worker_shutdown():
            announced.clear()
            ready, unanswered = await patiently(lambda db: work.awaiting_scores(db, station.experiment.id, seqs))
            fresh = [seq for seq in ready if seq not in taken]
            taken.update(fresh)
            for start in range(0, len(fresh), CHUNK):
                await _judge_some(station, fresh[start : start + CHUNK], calls)
            if not unanswered:
                break
            await asyncio.sleep(REST)
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_EVERY):
                    await announced.wait()
    if activity.is_worker_shutdown():
        raise HandOver


async def _judge_some(station: Station, seqs: list[int], calls: asyncio.TaskGroup) -> None:
    panel = station.panel
    runs = await patiently(partial(work.answered_runs, experiment=station.experiment, seqs=seqs))
    await asyncio.to_thread(_apply_rules, station, runs)
    due = [run for run in runs if panel.needs_calls(run)]
    await asyncio.gather(*[station.verdicts.submit(panel.verdict(run)) for run in runs if not panel.needs_calls(run)])
    for run in due:
        await station.judge_slots.acquire()
        calls.create_task(_call_judges(station, run)).add_done_callback(lambda _: station.judge_slots.release())


def _apply_rules(station: Station, runs: list[Answered]) -> None:
    for run in runs:
        # A thread cannot be cancelled, so it looks for itself.
        if not station.closed.done():
            station.panel.apply_rules(run)


async def _call_judges(station: Station, run: Answered) -> None:
    if activity.is_worker_shutdown():
        return
    if station.stop_reason in spending.OUT_OF_MONEY:
        station.panel.skip_calls(run, f"Not judged. {STOP_REASONS[station.stop_reason]}")
    usage = await station.panel.make_calls(run)
    await station.verdicts.submit(station.panel.verdict(run, usage))
