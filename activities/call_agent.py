"""The agent activity: call the agent for each run of a pack, and commit each output before its slot is freed.

A conversation test's run calls the agent once for each thing that the person says.
"""

import asyncio
from contextlib import suppress
from statistics import fmean
from typing import Any

from temporalio import activity

from activities import contracts, late_spans
from activities.contracts import Pack, PackResult
from activities.definition import HandOver, define
from activities.limiter import Halted, Place
from activities.runtime import ExperimentRuntime, runtime_of
from activities.setup import Setup
from activities.targets.base import CallableAgent
from activities.targets.replies import failed
from activities.worlds import AgentInWorld
from models.agent_contract import AgentRequest, Context, EvalContext, Message
from models.schemas.datasets import ItemContent
from scoring.transcripts import Step, calls_in, said_by, text_of
from services.core.database import Session, with_db_retry
from services.core.secrets import redactor
from services.experiments import cases, experiment_items, held_runs, lifecycle, run_store
from services.experiments.cases import Scenario
from services.experiments.run_store import answer_row
from services.gateway import attempts, tools
from services.runs import tool_calls
from services.runs.answers import Answer

# Runs are claimed and their items loaded this many at a time, so a waiting pack holds no content.
CHUNK = 250
DRIFTED = "A model of this version was pointed elsewhere after the experiment began. Start a new one."


class Dialogue:
    def __init__(self, setup: Setup, agent: CallableAgent, scenario: Scenario, context: Context, attempt: int):
        self._setup = setup
        self._agent = agent
        self._scenario = scenario
        self._context = context
        self._run_id, self._attempt = context["run_id"], attempt
        self._redact = redactor(setup.experiment.environment_id)
        self._messages: list[Message] = []
        self._calls_seen = 0
        self._total = Answer(rounds=0)

    async def run(self) -> Answer:
        total = self._total
        if not self._scenario.says:
            return failed("removed", "The test was removed.", "platform")
        if self._scenario.mode == "live" and self._attempt > 1:
            await with_db_retry(self._resume)
        for number, said in enumerate(self._scenario.says[len(said_by("user", total.transcript)) :]):
            if number and self._scenario.mode == "live":
                await self._keep_progress()
            total.transcript.append({"role": "user", "content": said})
            if total.failure is None:
                await self._say(said)
            else:
                total.transcript += await with_db_retry(self._new_calls)
            if total.failure or total.hold:
                break
        if not any(total.usage):
            total.usage = []
        return total

    async def _resume(self, db: Session) -> None:
        self._messages, self._context["holds"] = await held_runs.resume(db, self._run_id, self._total)
        self._calls_seen = len(calls_in(self._total.transcript))
        self._total.failure = await tools.unsettled(db, self._run_id)

    async def _keep_progress(self) -> None:
        """Between two messages of a live test, so that a pause or a crash sends only the later one again."""
        self._context["holds"] = []
        await with_db_retry(
            lambda db: held_runs.keep_progress(db, self._run_id, self._attempt, self._total, self._messages)
        )

    async def _say(self, said: str) -> None:
        self._messages.append({"role": "user", "content": said})
        capability = self._setup.experiment.capability
        request = AgentRequest(capability=capability, input=said, messages=self._messages, context=self._context)
        answer = await self._agent.call(request)
        calls = await with_db_retry(self._new_calls)
        if self._scenario.mode == "live":
            answer.failure = await with_db_retry(lambda db: tools.unsettled(db, self._run_id)) or answer.failure
        self._add(answer, calls)
        self._messages += [*answer.steps, {"role": "assistant", "content": text_of(answer.output)}]

    async def _new_calls(self, db: Session) -> list[Step]:
        calls = (await tool_calls.calls_of(db, {self._run_id: self._attempt})).get(self._run_id, [])
        return [{"role": "tool", **call} for call in calls[self._calls_seen :]]

    def _add(self, answer: Answer, calls: list[Step]) -> None:
        total = self._total
        self._calls_seen += len(calls)
        total.transcript += _in_order(answer.steps, calls)
        total.failure, total.hold = answer.failure, None if answer.failure else answer.hold
        if not (answer.failure or answer.hold):
            total.output = self._redact(answer.output)
            total.transcript.append({"role": "assistant", "content": text_of(total.output)})
        if total.time_to_first_token is None:
            total.time_to_first_token = answer.time_to_first_token
        if answer.duration is not None:
            total.duration = (total.duration or 0) + answer.duration
            # An empty entry stands for a reply whose usage is unknown, which makes the run's cost unknown too.
            total.usage += answer.usage or [{}]
        # Of an agent that does not count its own rounds, each tool call and each reply is taken as one.
        total.rounds = (total.rounds or 0) + (answer.rounds or max(len(calls) + 1, len(answer.usage)))
        total.notes += answer.notes
        if answer.spans is not None:
            total.spans = [*(total.spans or ()), *answer.spans]
        total.refused = sorted({*total.refused, *answer.refused})
        if answer.read is not None:
            total.read = sorted({*(total.read or ()), *answer.read} - {*total.refused})


def _in_order(steps: list[dict[str, Any]], calls: list[Step]) -> list[Step]:
    """The calls, with what a prompt agent said between them. Each of its tool messages answers one call."""
    remaining, merged = iter(calls), []
    for step in steps:
        if step["role"] == "assistant" and step["content"]:
            merged.append({"role": "assistant", "content": step["content"]})
        elif step["role"] == "tool" and (call := next(remaining, None)):
            merged.append(call)
    return [*merged, *remaining]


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
        row = answer_row(seq, attempt, answer, self._runtime.setup.prices.cost(answer.usage))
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
            test = Scenario.of(item)
            context = self._context(seq, attempt, item, test.mode)
            return await Dialogue(self._runtime.setup, agent, test, context, attempt).run()
        context = self._context(seq, attempt, item, "dataset")
        sent = self._runtime.setup.mapping.input_for(item.input, item.expected, item.metadata)
        request = AgentRequest(capability=self._experiment.capability, input=sent, context=context)
        answer = await agent.call(request)
        if self._experiment.live_tools:
            answer.failure = await with_db_retry(lambda db: tools.unsettled(db, context["run_id"])) or answer.failure
        return answer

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
