"""Storing an eval file's monitors. One that the file no longer has is paused, and keeps its history."""

from collections.abc import Sequence

from models.schemas.monitors import MonitorChange, NewMonitor
from models.tables.agents import Agent
from models.tables.base import without_suffix
from models.tables.monitors import Monitor
from scoring.values import digest
from services.core.caller import Caller
from services.core.errors import Conflict, within
from services.monitors import monitors

# Before the origin of a monitor that is paused because its file dropped it, and not because a person did so.
DROPPED = "dropped by "


async def own_monitors(caller: Caller, agent: Agent, origins: Sequence[str]) -> dict[str, Monitor]:
    """By the name that each has in the file."""
    found = await monitors.of_agent(caller.db, agent)
    return {without_suffix(each.name): each for each in found if (each.origin or "").removeprefix(DROPPED) in origins}


def require_same_unit(wanted: NewMonitor, stored: Monitor | None) -> None:
    if stored is not None and stored.unit != wanted.unit:
        raise Conflict(f"This monitor has scored {stored.unit}s so far. Give it a new name, or delete it.", "unit")


async def store(caller: Caller, agent: Agent, wanted: Sequence[NewMonitor], origins: Sequence[str]) -> list[Monitor]:
    """The first of `origins` is the file's. A monitor that a person paused stays so."""
    own, stored = await own_monitors(caller, agent, origins), []
    for index, each in enumerate(wanted):
        with within(f"monitors.{index}"):
            stored.append(await _store_one(caller, agent, each, own.pop(without_suffix(each.name), None), origins[0]))
    for dropped in own.values():
        if not dropped.paused:
            dropped.paused, dropped.origin = True, DROPPED + origins[0]
    return stored


async def _store_one(caller: Caller, agent: Agent, wanted: NewMonitor, own: Monitor | None, origin: str) -> Monitor:
    if own is None:
        is_taken = await monitors.lookup(caller.db, agent, wanted.name)
        name = f"{wanted.name[:120]}@{digest(origin)[:6]}" if is_taken else wanted.name
        return await monitors.create(caller, agent.name, wanted.model_copy(update={"name": name}), origin)
    settings = wanted.model_dump(include=set(MonitorChange.model_fields) - {"paused"})
    resumed = {"paused": False} if (own.origin or "").startswith(DROPPED) else {}
    own.origin = origin
    return await monitors.change(caller, own, MonitorChange.model_validate(settings | resumed))
