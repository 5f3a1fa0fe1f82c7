"""One run of a conversation test: the agent is called once for each thing that the person says."""

from typing import Any

from activities.agents.connect import CallableAgent
from activities.agents.replies import failed
from activities.setup import Setup
from scoring.transcripts import Step, text_of
from services import holds, tool_calls
from services.agent_tests.scenario import Scenario
from services.database import Session, patiently
from services.experiments import pausing
from services.experiments.results import Answer
from services.gateway import checkpoints, journal
from services.secrets import hider


class Dialogue:
    def __init__(self, setup: Setup, agent: CallableAgent, scenario: Scenario, context: dict[str, Any], attempt: int):
        self._setup = setup
        self._agent = agent
        self._scenario = scenario
        self._context = context
        self._run_id, self._attempt = context["run_id"], attempt
        self._hide = hider(setup.experiment.environment_id)
        self._messages: list[dict[str, Any]] = []
        self._calls_seen = 0
        self._total = Answer(rounds=0)

    async def run(self) -> Answer:
        total = self._total
        if not self._scenario.says:
            return failed("removed", "The test was removed.", "platform")
        if self._scenario.mode == "live" and self._attempt > 1:
            await patiently(self._resume)
        for said in self._scenario.says:
            total.transcript.append({"role": "user", "content": said})
            if total.failure is None:
                await self._say(said)
            else:
                total.transcript += await patiently(self._new_calls)
            if total.failure or total.hold:
                break
        if not any(total.usage):
            total.usage = []
        return total

    async def _resume(self, db: Session) -> None:
        spent = await checkpoints.load(db, self._run_id, pausing.CHECKPOINT)
        self._total.usage, self._total.duration = spent.get("usage", []), spent.get("duration")
        self._context["holds"] = await holds.decisions_of(db, self._run_id)
        self._total.failure = await journal.unsettled(db, self._run_id)

    async def _say(self, said: str) -> None:
        self._messages.append({"role": "user", "content": said})
        capability = self._setup.experiment.capability
        request = {"capability": capability, "input": said, "messages": self._messages, "context": self._context}
        answer = await self._agent.call(request)
        calls = await patiently(self._new_calls)
        if self._scenario.mode == "live":
            answer.failure = await patiently(lambda db: journal.unsettled(db, self._run_id)) or answer.failure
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
            total.output = self._hide(answer.output)
            total.transcript.append({"role": "assistant", "content": text_of(total.output)})
        if answer.duration is not None:
            total.duration = (total.duration or 0) + answer.duration
            # An empty entry stands for a reply whose usage is unknown, which makes the run's cost unknown too.
            total.usage += answer.usage or [{}]
        # Of an agent that does not count its own rounds, each tool call and each reply is taken as one.
        total.rounds = (total.rounds or 0) + (answer.rounds or max(len(calls) + 1, len(answer.usage)))
        total.notes += answer.notes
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
