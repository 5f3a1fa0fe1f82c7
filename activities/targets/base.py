"""From a version to something that can be called."""

from typing import Any, Protocol

from activities.retry import Pause
from activities.targets.http import HttpAgent
from activities.targets.prompt import PromptAgent
from models.tables.agents import Agent, AgentVersion, Model
from services.runs.answers import Answer


class CallableAgent(Protocol):
    async def call(self, request: dict[str, Any], idempotency_key: str | None = None) -> Answer:
        """`request` is the agent contract's body. The agent's faults come back in the answer, never as exceptions."""


def connect(
    agent: Agent,
    version: AgentVersion,
    pause: Pause,
    endpoint_id: int | None = None,
    models: dict[str, Model] | None = None,
) -> CallableAgent:
    if version.target["kind"] == "prompt":
        return PromptAgent(agent, version, pause, models)
    return HttpAgent(agent, version, pause, endpoint_id)
