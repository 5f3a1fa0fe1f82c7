"""Evals: a dataset, an agent's capability, a mapping between them, and evaluators."""

from sqlmodel import col

from models.shapes.agents import DEFAULT_CAPABILITY
from models.shapes.base import Page, Paging
from models.shapes.evals import EvalChange, EvalView, NewEval
from models.tables.agents import Agent
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from scoring.mapping import ItemMapping
from services import evaluators, versions
from services.caller import Caller, read_page
from services.database import Session
from services.errors import Invalid, checking


async def view(db: Session, row: Eval) -> EvalView:
    agent, dataset = await db.get_one(Agent, row.agent_id), await db.get_one(Dataset, row.dataset_id)
    return EvalView(**row.model_dump(), agent=agent.name, dataset=dataset.name)


async def check(caller: Caller, change: EvalChange) -> None:
    await evaluators.pin_evaluators(caller, change.evaluators)
    with checking("mapping"):
        ItemMapping(change.mapping)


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
    row.sqlmodel_update(change.model_dump(exclude_unset=True))
    return row


async def list_evals(
    caller: Caller, paging: Paging, agent: str | None = None, dataset: str | None = None
) -> Page[EvalView]:
    query = caller.own(Eval)
    if agent is not None:
        query = query.where(col(Eval.agent_id) == (await caller.find(Agent, agent)).id)
    if dataset is not None:
        query = query.where(col(Eval.dataset_id) == (await caller.find(Dataset, dataset)).id)
    rows, cursor = await read_page(caller.db, query, Eval.id, paging)
    return Page(items=[await view(caller.db, row) for row in rows], next=cursor)
