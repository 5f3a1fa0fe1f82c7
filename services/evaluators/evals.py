"""Evals: a dataset, an agent's capability, a mapping between them, and evaluators.

The fit check asks whether each item, once mapped, suits a version's input schema.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlmodel import col, select

from models import jsontext
from models.schemas.agents import DEFAULT_CAPABILITY
from models.schemas.base import Page, Paging
from models.schemas.datasets import ItemContent, SchemaFit
from models.schemas.evals import EvalChange, EvalView, Fit, NewEval
from models.tables.agents import Agent, AgentVersion, Model
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from models.tables.experiments import Experiment
from scoring.errors import Malformed
from scoring.mapping import ItemMapping
from scoring.simulated_user import UserSettings, brief_in
from services.agents import versions
from services.agents.versions import VersionNumber
from services.core.caller import Caller, read_page
from services.core.database import Session
from services.core.errors import Invalid, checking
from services.datasets import items
from services.datasets.item_schemas import Misfits
from services.datasets.items import StoredItem
from services.evaluators import evaluators


async def view(db: Session, row: Eval) -> EvalView:
    agent, dataset = await db.get_one(Agent, row.agent_id), await db.get_one(Dataset, row.dataset_id)
    return EvalView(**row.model_dump(), agent=agent.name, dataset=dataset.name)


async def check(caller: Caller, change: EvalChange) -> None:
    """Also gives each evaluator the name that it has now."""
    if change.evaluators:
        change.evaluators = [each.name for each in await evaluators.find_all(caller, change.evaluators)]
    with checking("mapping"):
        ItemMapping(change.mapping)
    if change.user:
        await check_user(caller, change.user)
    _refuse_real_tools(change)


async def check_user(caller: Caller, user: UserSettings) -> None:
    for field, model in user.models().items():
        await caller.find(Model, model, field=f"user.{field}")


def _refuse_real_tools(settings: EvalChange | Eval) -> None:
    """After a crash a simulated user words things afresh, so nothing could tell which real calls were made already."""
    for name in ("world", "user"):
        if getattr(settings, name) and settings.live_tools:
            message = f"No tool runs for real in an eval with a {name}. Leave out either `{name}` or `live_tools`."
            raise Invalid(message, "live_tools")


async def choose_capability(db: Session, agent: Agent, wanted: str | None) -> str:
    runnable = await versions.runnable_versions(db, agent)
    offered = sorted({capability["name"] for version in runnable for capability in version.capabilities})
    name = wanted or (offered[0] if len(offered) == 1 else DEFAULT_CAPABILITY)
    if offered and name not in offered:
        raise Invalid(f"Name one of the agent's capabilities: {', '.join(offered)}.", "capability")
    return name


async def create_eval(caller: Caller, request: NewEval, origin: str | None = None) -> Eval:
    agent = await caller.find(Agent, request.agent, field="agent")
    dataset = await caller.find(Dataset, request.dataset, field="dataset")
    capability = await choose_capability(caller.db, agent, request.capability)
    await check(caller, request)
    settings = request.model_dump(include=set(EvalChange.model_fields))
    return await caller.create(
        Eval, request.name, agent_id=agent.id, dataset_id=dataset.id, capability=capability, origin=origin, **settings
    )


async def change_eval(caller: Caller, name: str, change: EvalChange) -> Eval:
    row = await caller.find(Eval, name, locked=True)
    await check(caller, change)
    row.sqlmodel_update(change.model_dump(include=change.model_fields_set))
    _refuse_real_tools(row)
    return row


async def list_evals(
    caller: Caller, paging: Paging, agent: str | None = None, dataset: str | None = None, *, archived: bool = False
) -> Page[EvalView]:
    """An archived agent's evals are listed only for that agent."""
    query = caller.own(Eval).filter_by(archived=archived)
    if agent is None and dataset is None and not archived:
        query = query.where(col(Eval.agent_id).not_in(select(Agent.id).where(Agent.archived)))
    if agent is not None:
        query = query.where(col(Eval.agent_id) == (await caller.find(Agent, agent)).id)
    if dataset is not None:
        query = query.where(col(Eval.dataset_id) == (await caller.find(Dataset, dataset)).id)
    rows, cursor = await read_page(caller.db, query, Eval.id, paging)
    return Page(items=[await view(caller.db, row) for row in rows], next=cursor)


class FitCheck(Misfits):
    """Maps items, and keeps count of those that do not fit the agent or, if the eval has one, its simulated user."""

    def __init__(self, version: AgentVersion, of: Eval | Experiment, after: int = 0) -> None:
        self._schema = versions.compiled(versions.capability_of(version, of.capability)["input_schema"])
        self._mapping, self._is_simulated = ItemMapping(of.mapping), of.user is not None
        super().__init__(after)
        self.can_fail = self._schema is not None or "input" in (of.mapping or {}) or self._is_simulated

    def mapped_input(self, item_id: int, item: ItemContent) -> Any:
        try:
            mapped = self._mapping.input_for(item.input, item.expected, item.metadata)
        except Malformed as problem:
            self.note(item_id, [problem.message])
            return None
        if problems := self._problems_with(mapped):
            self.note(item_id, problems)
        return mapped

    def _problems_with(self, mapped: Any) -> list[str]:
        if not self._is_simulated:
            return [] if self._schema is None else items.problems_with(self._schema, mapped)
        try:
            brief_in(mapped)
        except Malformed as problem:
            return [f"It is no scenario for the simulated user. {problem.under('input')}"]
        return []


async def check_fit(caller: Caller, name: str, number: int | None, after: int = 0) -> Fit:
    """How the draft of an eval's dataset fits one version, by default the live one."""
    row = await caller.find(Eval, name)
    agent, dataset = await caller.db.get_one(Agent, row.agent_id), await caller.db.get_one(Dataset, row.dataset_id)
    version = await versions.runnable_version(caller.db, agent, number)
    check = FitCheck(version, row, after)
    await _check_draft(caller.db, dataset, [check])
    return Fit(version=version.number, status=versions.status_of(agent, version), **dict(check.page(dataset)))


async def _check_draft(db: Session, dataset: Dataset, checks: list[FitCheck]) -> None:
    """Reads it once for all of them."""

    def check_chunk(chunk: Sequence[StoredItem]) -> None:
        for item in chunk:
            content = item.content()
            for check in needed:
                check.mapped_input(item.id, content)

    if needed := [check for check in checks if check.can_fail]:
        async for chunk in items.item_chunks(db, dataset.id, dataset.revision):
            await asyncio.to_thread(check_chunk, chunk)


@dataclass
class SharedFit:
    """How the draft fits the versions that have one input schema. None for those that lack the eval's capability."""

    versions: list[VersionNumber]
    fit: SchemaFit | None


async def fits_by_schema(
    caller: Caller, name: str, paging: Paging, after: int = 0
) -> tuple[list[SharedFit], str | None]:
    """For a page of the different input schemas among the versions that can run, and the cursor of the next."""
    db, row = caller.db, await caller.find(Eval, name)
    agent, dataset = await db.get_one(Agent, row.agent_id), await db.get_one(Dataset, row.dataset_id)
    alike: dict[str, list[AgentVersion]] = defaultdict(list)
    for version in await versions.runnable_versions(db, agent):
        schemas = [each["input_schema"] for each in version.capabilities if each["name"] == row.capability]
        alike[jsontext.dumps(schemas)].append(version)
    first = paging.cursor or 0
    shown = list(alike)[first : first + paging.limit]
    checks = {key: FitCheck(alike[key][0], row, after) for key in shown if key != "[]"}
    await _check_draft(db, dataset, list(checks.values()))
    fits = [
        SharedFit(
            [VersionNumber(each.number, versions.status_of(agent, each)) for each in alike[key]],
            checks[key].page(dataset) if key in checks else None,
        )
        for key in shown
    ]
    return fits, str(first + paging.limit) if first + paging.limit < len(alike) else None
