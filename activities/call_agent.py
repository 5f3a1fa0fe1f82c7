"""The agent activity: call the agent for each run of a pack, and commit each output before its slot is freed."""

import asyncio
from contextlib import suppress
from statistics import fmean
from typing import Any

from temporalio import activity

from activities import contracts, late_spans
from activities.contracts import Pack, PackResult
from activities.definition import HandOver, define
from activities.dialogue import Dialogue
from activities.limiter import Halted, Place
from activities.runtime import ExperimentRuntime, runtime_of
from activities.targets.base import CallableAgent
from activities.targets.replies import failed
from activities.users import ModelUser, ScriptedUser, User
from activities.worlds import AgentInWorld
from models.agent_contract import AgentRequest, Context, EvalContext
from models.schemas.datasets import ItemContent
from scoring.simulated_user import UserSettings, brief_in
from services.core.database import Session, with_db_retry
from services.core.secrets import redactor
from services.experiments import cases, experiment_items, held_runs, lifecycle, run_store
from services.experiments.cases import Scenario
from services.experiments.run_store import answer_row
from services.gateway import attempts, tools
from services.runs.answers import Answer

# Runs are claimed and their items loaded this many at a time, so a waiting pack holds no content.
CHUNK = 250
DRIFTED = "A model of this version was pointed elsewhere after the experiment began. Start a new one."


@define(contracts.CALL_AGENT)
async def call_agent(pack: Pack) -> PackResult:
    async with runtime_of(pack.experiment_id) as runtime:
        return await runtime.while_open(_Answering(runtime, pack).run()) or PackResult(halted=True)


class _Answering:
    def __init__(self, runtime: ExperimentRuntime, pack: Pack) -> None:
        self._runtime = runtime
        self._experiment = runtime.experiment
        self._pack = pack
        self._scheduled = activity.info().current_attempt_scheduled_time
        self._durations: list[float] = []
        # Claimed runs whose answers are not stored yet.
        self._owed: set[int] = set()
        self._superseded = False
        self._of_tests = self._experiment.kind == cases.KIND

    async def run(self) -> PackResult:
        runtime, pack, dispatched = self._runtime, self._pack, False
        seqs = range(pack.first, pack.end)
        if pack.resumed:
            await with_db_retry(lambda db: held_runs.release_decided(db, pack.experiment_id, seqs))
        async with asyncio.TaskGroup() as calls:
            with runtime.limiter.queue(pack.first, pack.end) as place, suppress(Halted):
                runtime.ask_for_slots()
                await self._dispatch(place, calls)
                dispatched = True
        if self._owed or not dispatched:
            await self._give_up_the_rest()
        held = (
            await with_db_retry(lambda db: held_runs.count_held(db, pack.experiment_id, seqs)) if self._of_tests else 0
        )
        return PackResult(runtime.stop_reason is not None, fmean(self._durations) if self._durations else None, held)

    async def _dispatch(self, place: Place, calls: asyncio.TaskGroup) -> None:
        limiter = self._runtime.limiter
        for first in range(self._pack.first, self._pack.end, CHUNK):
            await limiter.wait_for_turn(place, first)
            for seq, attempt, item in await self._claim(first, min(first + CHUNK, self._pack.end)):
                if self._superseded:
                    raise Halted
                await limiter.take(place, seq)
                calls.create_task(self._answer(seq, attempt, item)).add_done_callback(lambda _: limiter.release())

    async def _claim(self, first: int, end: int) -> list[tuple[int, int, ItemContent]]:
        async def load(db: Session) -> tuple[dict[int, ItemContent], dict[int, int] | None]:
            # The claim comes last, since it locks the experiment until the commit.
            items = await experiment_items.items_for(db, self._experiment, range(first, end))
            return items, await run_store.claim(db, self._experiment.id, first, end, self._scheduled)

        items, attempts = await with_db_retry(load)
        if attempts is None:
            # Nobody may be at work on them, if the clock was set back. So the pack must not be reported as done.
            raise Halted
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
            await self._hold(seq, attempt, answer)
            return
        if answer.hold:
            answer.hold["item"] = redactor(self._experiment.environment_id)(answer.hold["item"])
        if self._experiment.max_cost is not None:
            # Here, and not before scoring: the limit can be kept only if this call's cost is known before the next.
            await late_spans.add_usage(self._experiment, seq, attempt, answer)
        prices = self._runtime.setup.prices
        user_cost = prices.cost(answer.user_usage) if answer.user_usage else 0
        row = answer_row(seq, attempt, answer, prices.cost(answer.usage), user_cost)
        if seq not in (await self._runtime.answers.submit(row)).seqs:
            self._superseded = True
            return
        self._owed.remove(seq)
        if answer.duration is not None:
            self._durations.append(answer.duration)

    async def _hold(self, seq: int, attempt: int, answer: Answer) -> None:
        run_id, workflow_id = contracts.run_id(self._experiment.id, seq), activity.info().workflow_id
        cost = self._runtime.setup.prices.cost(answer.usage)
        if await with_db_retry(lambda db: held_runs.hold_run(db, run_id, attempt, answer, cost, workflow_id)):
            self._owed.remove(seq)
        else:
            self._superseded = True

    async def _ask(self, seq: int, attempt: int, item: ItemContent) -> Answer:
        if self._runtime.setup.agent_drifted:
            return failed("model_changed", DRIFTED, "platform")
        world, state = experiment_items.world_of(self._experiment, item)
        if world is None:
            return await self._ask_agent(self._runtime.agent, seq, attempt, item)
        run_id = contracts.run_id(self._experiment.id, seq)
        in_world = AgentInWorld(self._runtime.agent, self._runtime.worlds.of(world), run_id, attempt, state)
        return await in_world.run(lambda: self._ask_agent(in_world, seq, attempt, item))

    async def _ask_agent(self, agent: CallableAgent, seq: int, attempt: int, item: ItemContent) -> Answer:
        if self._of_tests:
            return await self._run_test(agent, seq, attempt, item)
        context = self._context(seq, attempt, item, "dataset")
        sent = self._runtime.setup.mapping.input_for(item.input, item.expected, item.metadata)
        if self._experiment.user:
            user = self._model_user(self._experiment.user, brief_in(sent))
            return await Dialogue(self._runtime.setup, agent, user, context, attempt).run()
        request = AgentRequest(capability=self._experiment.capability, input=sent, context=context)
        answer = await agent.call(request)
        if self._experiment.live_tools:
            answer.failure = await with_db_retry(lambda db: tools.unsettled(db, context["run_id"])) or answer.failure
        return answer

    async def _run_test(self, agent: CallableAgent, seq: int, attempt: int, item: ItemContent) -> Answer:
        test = Scenario.of(item)
        if not test.mode:
            return failed("removed", "The test was removed.", "platform")
        user = self._model_user(settings, item.input) if (settings := test.user_settings) else ScriptedUser(test.says)
        context = self._context(seq, attempt, item, test.mode)
        return await Dialogue(self._runtime.setup, agent, user, context, attempt).run()

    def _model_user(self, settings: dict[str, Any], brief: dict[str, Any]) -> User:
        return ModelUser(self._runtime.clients, UserSettings(**settings), brief)

    def _context(self, seq: int, attempt: int, item: ItemContent, mode: str) -> Context:
        experiment, recorded = self._experiment, item.extras.get("recorded_holds", [])
        repeat = seq % experiment.repeats + 1
        of_eval = EvalContext(experiment_id=experiment.id, mode=mode, repeat=repeat, recorded_holds=recorded)
        return attempts.context_of(contracts.run_id(experiment.id, seq), attempt, experiment.config, of_eval)

    async def _give_up_the_rest(self) -> None:
        if self._runtime.stop_reason is None:
            # The experiment goes on: this worker is shutting down, or another has taken the pack over.
            raise HandOver
        rest, failure = range(self._pack.first, self._pack.end), lifecycle.unfinished(self._runtime.stop_reason)
        await with_db_retry(lambda db: run_store.give_up(db, self._experiment, rest, failure, answered_too=False))
