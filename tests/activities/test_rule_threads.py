"""One experiment's slow rules leave the others' to run."""

import asyncio
import threading

from activities import rule_threads
from activities.rule_threads import RuleThread


async def scored(thread, score, runs):
    return [turn async for turn in thread.map(score, runs)]


def test_experiments_that_are_stuck_hold_a_thread_each_and_stop_no_other():
    release, stuck, all_stuck = threading.Event(), [], threading.Event()

    def hang(experiment):
        stuck.append(experiment)
        if len(stuck) >= 50:
            all_stuck.set()
        return release.wait(30)

    async def crowd():
        threads = [RuleThread() for _ in range(50)]
        packs = [asyncio.create_task(scored(each, hang, [at])) for at, each in enumerate(threads) for _ in range(20)]
        await asyncio.to_thread(all_stuck.wait, 15)
        other, held = await scored(RuleThread(), str, [1]), sorted(stuck)
        release.set()
        await asyncio.gather(*packs)
        return other, held

    assert asyncio.run(asyncio.wait_for(crowd(), 20)) == ([["1"]], list(range(50)))


def test_slow_experiments_share_one_thread_and_give_their_scores_as_they_come(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(rule_threads, "process_time", lambda: clock[0])

    def take(seconds):
        clock[0] += seconds
        return threading.current_thread().name.partition("_")[0]

    turns = asyncio.run(scored(RuleThread(), take, [0, 0, 1, 1, 0.2, 0.2, 0, 0]))

    assert turns == [["rules"] * 3, ["slow-rules"], ["slow-rules"] * 2, ["rules"] * 2]
