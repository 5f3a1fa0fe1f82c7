"""Finding and showing production runs."""

from collections.abc import Sequence

from sqlmodel import select
from sqlmodel.sql.expression import SelectOfScalar

from models.shapes.base import Page, Paging
from models.shapes.production import ProductionRunView, RunError, RunFilter
from models.tables.agents import Agent
from models.tables.production import ProductionRun
from services import held_out
from services.caller import Caller, read_page
from services.database import Session
from services.errors import Invalid, NotFound
from services.experiments.results import tokens
from services.production.names import agent_names
from services.production.storing import calls_of, hidden_content, original_content
from services.production.usage import cost_of

_SHOWN_AS_STORED = ProductionRun.model_fields.keys() - {"error", "input", "output"}


def own_runs(caller: Caller) -> SelectOfScalar[ProductionRun]:
    query = select(ProductionRun).where(ProductionRun.environment_id == caller.environment_id)
    return query.where(held_out.run_is_open(caller, ProductionRun.id)).execution_options(populate_existing=True)


async def find_run(caller: Caller, run_id: str, *, field: str = "") -> ProductionRun:
    run = (await caller.db.exec(own_runs(caller).where(ProductionRun.id == run_id))).first()
    if run is None:
        message = f"There is no production run with id {run_id!r}."
        raise Invalid(message, field) if field else NotFound(message)
    return run


async def list_runs(caller: Caller, wanted: RunFilter, paging: Paging) -> Page[ProductionRunView]:
    query = own_runs(caller).filter_by(**wanted.model_dump(exclude={"agent"}, exclude_none=True))
    if wanted.agent is not None:
        query = query.where(ProductionRun.agent_id == (await caller.find(Agent, wanted.agent)).id)
    runs, cursor = await read_page(caller.db, query, ProductionRun.number, paging, newest_first=True)
    return Page(items=await views(caller.db, runs), next=cursor)


async def view(db: Session, run: ProductionRun) -> ProductionRunView:
    return (await views(db, [run]))[0]


async def view_for(caller: Caller, run: ProductionRun) -> ProductionRunView:
    """The API's reply about one run. Whoever invoked it gets its input and output as they are, secret fields too."""
    shown = await view(caller.db, run)
    invoker = (run.token_id, run.account_id)
    is_invoker = any(invoker) and invoker == (caller.token_id, caller.account_id)
    return shown.model_copy(update=original_content(run)) if is_invoker else shown


async def views(db: Session, runs: Sequence[ProductionRun]) -> list[ProductionRunView]:
    names = await agent_names(db, (run.agent_id for run in runs))
    calls = await calls_of(db, (run.id for run in runs))
    return [
        ProductionRunView(
            **{name: getattr(run, name) for name in _SHOWN_AS_STORED},
            **hidden_content(run),
            agent=names[run.agent_id],
            error=RunError(code=run.error_code, message=run.error or "") if run.error_code else None,
            input_tokens=tokens(run.usage, "input_tokens"),
            output_tokens=tokens(run.usage, "output_tokens"),
            cost=cost_of(run.usage),
            tool_calls=calls.get(run.id, []),
            metadata=run.meta,
        )
        for run in runs
    ]
