"""A run in a world: the user's own class answers the agent's tool calls, in a process that one of our commands hosts.

Each attempt has its host make a world of its own, and nothing of that is stored until the attempt ends. So a kill
leaves no state behind. Whatever goes wrong with a world is never the agent's fault.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from activities.retry import Pause, RetryPolicy
from activities.targets.base import CallableAgent
from activities.targets.http import HttpCode
from activities.targets.replies import read_reply
from activities.targets.streams import Received
from models import jsontext
from models.agent_contract import AgentRequest
from models.schemas.worlds import TOO_LARGE, is_too_large
from models.tables.experiments import Experiment
from scoring.values import changes
from services.agents import endpoints
from services.agents.endpoints import Address
from services.core.database import Session, with_db_retry
from services.core.secrets import redactor
from services.gateway import attempts, tools, world_calls
from services.runs.answers import Answer, Failure
from shipworthy.clock import Stopwatch

# Together they are less than the minute for which the SDK waits for the gateway.
TIMEOUT_SECONDS, PATIENCE_SECONDS = 30, 10
# An agent that gives up while a call has been with the world for this long may have been held up by it.
SLOW_SECONDS = 1
BROKEN = "The test's world is broken, so the tool was not run."


class WorldClient(HttpCode):
    noun = "world"

    def __init__(self, world: dict[str, Any], experiment: Experiment, pause: Pause) -> None:
        super().__init__(TIMEOUT_SECONDS, RetryPolicy(PATIENCE_SECONDS, pause, "world", None))
        self.name, self._image, self.experiment = world["name"], world["image"], experiment

    async def _find(self, db: Session) -> list[Address]:
        return await endpoints.world_addresses(db, self._image or "", self.experiment)

    def _read(self, reply: Received) -> Answer:
        return read_reply(reply.body, self._image, None)


class WorldClients:
    """One for each world of an experiment, so that all its runs wait out an outage together."""

    def __init__(self, experiment: Experiment, pause: Pause) -> None:
        self._experiment, self._pause = experiment, pause
        self._clients: dict[str, WorldClient] = {}

    def of(self, world: dict[str, Any]) -> WorldClient:
        if world["image"] not in self._clients:
            self._clients[world["image"]] = WorldClient(world, self._experiment, self._pause)
        return self._clients[world["image"]]


class AgentInWorld:
    """The agent of one attempt. While it works on a reply, its tool calls are carried to its world."""

    def __init__(
        self, agent: CallableAgent, client: WorldClient, run_id: str, attempt: int, state: dict[str, Any]
    ) -> None:
        self._agent, self._client, self._state = agent, client, state
        self._run_id, self._attempt = run_id, attempt
        self._redact = redactor(client.experiment.environment_id)
        self._as_in_state = self._redact.hiding_as_in(state)
        self._failure: Failure | None = None
        self._carrying = asyncio.Lock()
        self._since_call_began = Stopwatch()

    async def run(self, ask: Callable[[], Awaitable[Answer]]) -> Answer:
        """Makes the world, awaits `ask`, which calls this agent, and adds the world's end state to its answer."""
        start = await self._state_after({"do": "open", "state": self._state})
        if start is None:
            return Answer(failure=self._failure)
        answer = await ask()
        earlier, self._failure = self._failure, None
        end = await self._state_after({"do": "close"})
        await with_db_retry(lambda db: tools.move_on(db, self._run_id))
        if end is not None:
            answer.state, answer.state_changes = end, changes(start, end)
        # An agent that failed in a world that worked has failed, whatever became of the world afterwards.
        answer.failure = earlier or answer.failure or self._failure
        return answer

    async def call(self, request: AgentRequest, idempotency_key: str | None = None) -> Answer:
        carrier = asyncio.create_task(self._carry_calls())
        try:
            answer = await self._agent.call(request, idempotency_key)
            held_up = self._carrying.locked() and self._since_call_began.seconds > SLOW_SECONDS
            async with self._carrying:
                if carrier.done():
                    carrier.result()
        finally:
            carrier.cancel()
        if answer.failure and held_up:
            self._fail("The agent gave up while it waited for one of its tools.")
        answer.failure = self._failure or answer.failure
        return answer

    async def _carry_calls(self) -> None:
        attempt: dict[str, Any] = {"run_id": self._run_id, "attempt": self._attempt}
        with suppress(attempts.Over):
            while True:
                for number, call in (await with_db_retry(partial(world_calls.arriving, **attempt))).items():
                    async with self._carrying:
                        self._since_call_began = Stopwatch()
                        answer = await self._answer_to(call["name"], call["arguments"])
                        await with_db_retry(partial(world_calls.settle, **attempt, number=number, answer=answer))

    async def _answer_to(self, name: str, arguments: Any) -> dict[str, Any]:
        request = {"do": "call", "name": name, "arguments": self._as_in_state(arguments)}
        reply = None if self._failure else await self._send(request)
        if reply is None:
            return {"error": BROKEN}
        return {"error": str(reply["error"])} if "error" in reply else {"result": reply.get("result")}

    async def _state_after(self, request: dict[str, Any]) -> dict[str, Any] | None:
        state = await self._send(request)
        if state is not None and is_too_large(state):
            self._fail(f"{TOO_LARGE}.")
        return None if self._failure else self._redact(state)

    async def _send(self, request: dict[str, Any]) -> dict[str, Any] | None:
        """None if the world failed. The mode keeps any real tool that its code calls from running."""
        body = jsontext.dumps({"world": f"{self._run_id}.{self._attempt}", **request}).encode()
        answer = await self._client.send(body, mode="simulated")
        if answer.failure:
            self._fail(answer.failure.message, answer.failure.traceback)
        elif not isinstance(answer.output, dict):
            self._fail("What answers for its image is no world.")
        else:
            return answer.output
        return None

    def _fail(self, cause: str, traceback: str | None = None) -> None:
        message = f"The world {self._client.name} failed, so this run says nothing about the agent. {cause}"
        self._failure = self._failure or Failure("world_failed", "platform", message, traceback)
