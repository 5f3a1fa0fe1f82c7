"""Agents."""

from models.shapes.agents import AgentChange
from models.tables.agents import Agent
from services.caller import Caller


async def create_agent(caller: Caller, name: str) -> Agent:
    return await caller.create(Agent, name)


async def change_agent(caller: Caller, name: str, change: AgentChange) -> Agent:
    agent = await caller.find(Agent, name, locked=True)
    agent.sqlmodel_update(change.model_dump(exclude_unset=True))
    return agent
