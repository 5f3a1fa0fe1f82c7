"""From a version to something that can be called. `models.schemas.targets` has the config of each kind."""

from collections.abc import Callable
from typing import Protocol

from activities.retry import Pause
from activities.targets.http import HttpAgent
from activities.targets.prompt import PromptAgent
from models.agent_contract import AgentRequest
from models.tables.agents import Agent, AgentVersion, Model
from models.tables.experiments import Experiment
from services.runs.answers import Answer


class CallableAgent(Protocol):
    async def call(self, request: AgentRequest, idempotency_key: str | None = None) -> Answer:
        """The agent's faults come back in the answer, never as exceptions."""


CALLERS: dict[str, Callable[..., CallableAgent]] = {"http": HttpAgent, "prompt": PromptAgent}


def connect(
    agent: Agent,
    version: AgentVersion,
    pause: Pause,
    experiment: Experiment | None = None,
    models: dict[str, Model] | None = None,
) -> CallableAgent:
    """An experiment may name the endpoints to call, and bring its own models."""
    return CALLERS[version.target["kind"]](agent, version, pause, experiment=experiment, models=models)
