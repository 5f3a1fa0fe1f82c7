"""The agent activity: call the agent for each run of a pack, and commit each output before its slot is freed."""

import asyncio
from contextlib import suppress
from statistics import fmean
from typing import Any

from temporalio import activity

from activities import contracts
from activities.agents.replies import failed
from activities.contracts import Pack, PackResult
from activities.definition import HandOver, define
from activities.dialogue import Dialogue
from activities.slots import Halted, Place
from activities.station import Station, station_of
from models.shapes.datasets import ItemContent
from services.agent_tests import scenario
from services.database import Session, patiently
from services.experiments import closing, pausing, recording, work
from services.experiments.results import Answer, answer_row
from services.gateway import journal, tokens
from services.secrets import hider

# Runs are claimed and their items loaded this many at a time, so a waiting pack holds no content.
CHUNK = 250
DRIFTED = "A model of this version was pointed elsewhere after the experiment began. Start a new one."


@define(contracts.CALL_AGENT)
async def call_agent(pack: Pack) -> PackResult:
    async with station_of(pack.experiment_id) as station:
        return await station.while_open(_Answering(station, pack).run()) or PackResult(halted=True)


class _Answering:
    def __init__(self, station: Station, pack: Pack) -> None:
        self._station = station
        self._experiment = station.experiment
        self._pack = pack
        self._scheduled = activity.info().current_attempt_scheduled_time
        self._durations: list[float] = []
        # Claimed runs whose answers are not stored yet.
        self._owed: set[int] = set()
        self._superseded = False
        self._of_tests = self._experiment.kind == scenario.KIND

    async def run(self) -> PackResult:
        station, pack, dispatched = self._station, self._pack, False
        seqs = range(pack.first, pack.end)
        if pack.resumed:
            await patiently(lambda db: pausing.release_decided(db, pack.experiment_id, seqs))
        async with asyncio.TaskGroup() as calls:
            with station.slots.queue(pack.first, pack.end) as place, suppress(Halted):
                station.ask_for_slots()
                await self._dispatch(place, calls)
                dispatched = True
        if self._owed or not dispatched:
            await self._give_up_the_rest()
        held = await patiently(lambda db: pausing.count_held(db, pack.experiment_id, seqs)) if self._of_tests else 0
        return PackResult(station.stop_reason is not None, fmean(self._durations) if self._durations else None, held)

    async def _dispatch(self, place: Place, calls: asyncio.TaskGroup) -> None:
        slots = self._station.slots
        for first in range(self._pack.first, self._pack.end, CHUNK):
            await slots.wait_for_turn(place, first)
            for seq, attempt, item in await self._claim(first, min(first + CHUNK, self._pack.end)):
                if self._superseded:
                    raise Halted
                await slots.take(place, seq)
                calls.create_task(self._answer(seq, attempt, item)).add_done_callback(lambda _: slots.release())

    async def _claim(self, first: int, end: int) -> list[tuple[int, int, ItemContent]]:
        async def load(db: Session) -> tuple[dict[int, ItemContent], dict[int, int]]:
            # The claim comes last, since it locks the experiment until the commit.
            items = await work.items_for(db, self._experiment, range(first, end))
            return items, await recording.claim(db, self._experiment.id, first, end, self._scheduled)

        items, attempts = await patiently(load)
        self._owed.update(attempts)
        return [(seq, attempts[seq], items[seq]) for seq in sorted(attempts)]

    async def _answer(self, seq: int, attempt: int, item: ItemContent) -> None:
        try:
            answer = await self._ask(seq, attempt, item)
        except Halted:
            return
        if answer.failure and activity.is_worker_shutdown():
            # The gateway or the agent's host may be stopping with us. Another attempt makes this call again.
            return
        if answer.hold and self._of_tests and item.metadata["mode"] == "live":
            await self._hold(seq, attempt, answer.hold, {"usage": answer.usage, "duration": answer.duration})
            return
        if answer.hold:
            answer.hold["item"] = hider(self._experiment.environment_id)(answer.hold["item"])
        row = answer_row(seq, attempt, answer, self._station.setup.prices.cost(answer.usage))
        if seq not in (await self._station.answers.submit(row)).seqs:
            self._superseded = True
            return
        self._owed.remove(seq)
        if answer.duration is not None:
            self._durations.append(answer.duration)

    async def _hold(self, seq: int, attempt: int, asked: dict[str, Any], spent: dict[str, Any]) -> None:
        run_id, workflow_id = contracts.run_id(self._experiment.id, seq), activity.info().workflow_id
        if await patiently(lambda db: pausing.hold_run(db, run_id, attempt, asked, spent, workflow_id)):
            self._owed.remove(seq)
        else:
            self._superseded = True

    async def _ask(self, seq: int, attempt: int, item: ItemContent) -> Answer:
        if self._station.setup.agent_drifted:
            return failed("model_changed", DRIFTED, "platform")
        context = self._context(seq, attempt, item)
        if self._of_tests:
            test = scenario.Scenario.of(item)
            context["eval"]["mode"] = test.mode
            return await Dialogue(self._station.setup, self._station.agent, test, context, attempt).run()
        request = {
            "capability": self._experiment.capability,
            "input": self._station.setup.mapping.input_for(item.input, item.expected, item.metadata),
            "context": context,
        }
        answer = await self._station.agent.call(request)
        if self._experiment.live_tools:
            answer.failure = await patiently(lambda db: journal.unsettled(db, context["run_id"])) or answer.failure
        return answer

    def _context(self, seq: int, attempt: int, item: ItemContent) -> dict[str, Any]:
        experiment, run_id = self._experiment, contracts.run_id(self._experiment.id, seq)
        return {
            "run_id": run_id,
            "config": experiment.config,
            "eval": {
                "experiment_id": experiment.id,
                "mode": "dataset",
                "repeat": seq % experiment.repeats + 1,
                "recorded_holds": item.extras.get("recorded_holds", []),
            },
            "holds": [],
            "gateway": tokens.access(run_id, attempt),
        }

    async def _give_up_the_rest(self) -> None:
        if self._station.stop_reason is None:
            # The experiment goes on: this worker is shutting down, or another has taken the pack over.
            raise HandOver
        rest, failure = range(self._pack.first, self._pack.end), closing.unfinished(self._station.stop_reason)
        await patiently(lambda db: recording.give_up(db, self._experiment, rest, failure, answered_too=False))
