"""The fit check: does each item, once mapped, suit a version's input schema?"""

import asyncio
from collections.abc import Sequence
from typing import Any

from models.shapes.datasets import ItemContent
from models.shapes.evals import Fit, Misfit
from models.tables.agents import Agent, AgentVersion
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from scoring.errors import Malformed
from scoring.mapping import ItemMapping
from services import items, versions
from services.caller import Caller
from services.items import StoredItem

MAX_LISTED = 1000


class FitCheck:
    """Maps items, and keeps count of those that do not fit."""

    def __init__(self, version: AgentVersion, capability: str, mapping: dict[str, Any] | None, after: int = 0) -> None:
        self._schema = versions.compiled(versions.capability_of(version, capability)["input_schema"])
        self._mapping = ItemMapping(mapping)
        self._after = after
        self.can_fail = self._schema is not None or "input" in (mapping or {})
        self.misfits = 0
        self.needs_fix: list[Misfit] = []

    def mapped_input(self, item_id: int, item: ItemContent) -> Any:
        try:
            mapped = self._mapping.input_for(item.input, item.expected, item.metadata)
        except Malformed as problem:
            self._note(item_id, [problem.message])
            return None
        if self._schema is not None and (problems := items.problems_with(self._schema, mapped)):
            self._note(item_id, problems)
        return mapped

    def check_all(self, chunk: Sequence[StoredItem]) -> None:
        for item in chunk:
            self.mapped_input(item.id, item.content())

    def _note(self, item_id: int, problems: list[str]) -> None:
        self.misfits += 1
        if item_id > self._after and len(self.needs_fix) <= MAX_LISTED:
            self.needs_fix.append(Misfit(item_id=item_id, problems=problems))


async def check_fit(caller: Caller, name: str, number: int | None, after: int = 0) -> Fit:
    """How the draft of an eval's dataset fits one version, by default the live one."""
    row = await caller.find(Eval, name)
    agent, dataset = await caller.db.get_one(Agent, row.agent_id), await caller.db.get_one(Dataset, row.dataset_id)
    version = await versions.runnable_version(caller.db, agent, number)
    check = FitCheck(version, row.capability, row.mapping, after)
    if check.can_fail:
        async for chunk in items.item_chunks(caller.db, dataset.id, dataset.revision):
            await asyncio.to_thread(check.check_all, chunk)
    listed = check.needs_fix[:MAX_LISTED]
    return Fit(
        version=version.number,
        status=versions.status_of(agent, version),
        items=dataset.items,
        misfits=check.misfits,
        needs_fix=listed,
        next=str(listed[-1].item_id) if len(check.needs_fix) > MAX_LISTED else None,
    )
