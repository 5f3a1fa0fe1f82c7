"""The run of a conversation: the agent is called once for each thing that the user says."""

from typing import Any

from activities.setup import Setup
from activities.targets.base import CallableAgent
from activities.users import User
from models.agent_contract import AgentRequest, Context, Message
from scoring.simulated_user import exchanges_in
from scoring.transcripts import Step, calls_in, text_of
from services.core.database import Session, with_db_retry
from services.core.secrets import redactor
from services.experiments import held_runs
from services.gateway import tools
from services.runs import tool_calls
from services.runs.answers import Answer


class Dialogue:
    def __init__(self, setup: Setup, agent: CallableAgent, user: User, context: Context, attempt: int):
        self._setup = setup
        self._agent = agent
        self._user = user
        self._is_live = context["eval"] is not None and context["eval"]["mode"] == "live"
        self._context = context
        self._run_id, self._attempt = context["run_id"], attempt
        self._redact = redactor(setup.experiment.environment_id)
        self._messages: list[Message] = []
        self._calls_seen = 0
        self._total = Answer(rounds=0)

    async def run(self) -> Answer:
        total = self._total
        if self._is_live and self._attempt > 1:
            await with_db_retry(self._resume)
        is_next = False
        while (said := await self._user.next_message(exchanges_in(total.transcript))) is not None:
            if is_next and self._is_live:
                await self._keep_progress()
            total.transcript.append({"role": "user", "content": said})
            if total.failure is None:
                await self._say(said)
            else:
                total.transcript += await with_db_retry(self._new_calls)
            if total.failure or total.hold:
                break
            is_next = True
        await self._user.conclude(total)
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
        if self._is_live:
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
