"""The Review queue: a run asks, a person decides, and the run goes on. It serves production and live tests alike."""

from typing import Any

from sqlmodel import col, func, select, update
from sqlmodel.sql.expression import SelectOfScalar

from activities.contracts import DECIDED_SIGNAL
from models.schemas.base import Page, Paging
from models.schemas.production import Decision, HoldView
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.production import ProductionRun
from models.tables.runs import Hold
from services.core import held_out, temporal
from services.core.caller import Caller, read_page, save
from services.core.database import Session, after_commit
from services.core.errors import Conflict, NotFound
from services.core.secrets import decrypt, encrypt, redactor
from services.webhooks import outbox

_TOLD = ("id", "run_id", "key", "question", "decision", "decided_by")


async def open_hold(db: Session, agent: Agent, run_id: str, asked: dict[str, Any], **links: Any) -> Hold:
    """Queue the agent contract's `hold`. `links` are further columns, such as the `workflow_id` to wake."""
    hold = Hold(environment_id=agent.environment_id, agent_id=agent.id, run_id=run_id, **links)
    hold.key, hold.question, hold.item = asked["key"], asked["question"], _keep(hold, asked["item"])
    return await save(db, hold)


def _keep(hold: Hold, item: Any) -> Any:
    """The item with its secrets redacted. The hold keeps the whole of it, encrypted, for the agent."""
    redacted = redactor(hold.environment_id)(item)
    hold.encrypted_item = None if redacted == item else encrypt({"item": item})
    return redacted


def _decision(hold: Hold, *, redacted: bool = False) -> dict[str, Any]:
    shown = hold.edited if hold.decision == "edit" else hold.item
    item = shown if redacted else decrypt(hold.encrypted_item).get("item", shown)
    return {"key": hold.key, "question": hold.question, "decision": hold.decision, "item": item, "note": hold.note}


def _decided(run_id: str) -> SelectOfScalar[Hold]:
    return select(Hold).where(Hold.run_id == run_id, Hold.status == "decided").order_by(col(Hold.id))


async def decisions_of(db: Session, run_id: str, *, redacted: bool = False) -> list[dict[str, Any]]:
    """The agent contract's `context.holds`. Ask for them `redacted` to store or show them."""
    return [_decision(hold, redacted=redacted) for hold in await db.exec(_decided(run_id))]


async def use_decision(db: Session, run_id: str, key: str) -> dict[str, Any] | None:
    """A decision on `key` that no tool call has used yet."""
    for hold in await db.exec(_decided(run_id).where(~col(Hold.used))):
        if hold.key == key:
            hold.used = True
            return _decision(hold)
    return None


async def cancel_holds(db: Session, *conditions: Any) -> None:
    """Take the holds of runs that have ended out of the queue, as in `cancel_holds(db, Hold.run_id == run_id)`."""
    await db.exec(update(Hold).where(col(Hold.status) == "pending", *conditions).values(status="cancelled"))


async def any_pending(db: Session, experiment_id: str) -> bool:
    query = select(Hold.id).where(Hold.experiment_id == experiment_id, Hold.status == "pending")
    return (await db.exec(query.limit(1))).first() is not None


async def view(db: Session, hold: Hold) -> HoldView:
    agent = await db.get_one(Agent, hold.agent_id)
    return HoldView(**hold.model_dump(), agent=agent.name, test=hold.experiment_id is not None)


def _readable(caller: Caller) -> SelectOfScalar[Hold]:
    return caller.own(Hold).where(
        held_out.test_is_open(caller, Hold.agent_id, Hold.test_id),
        held_out.run_is_open(caller, Hold.run_id),
        held_out.branch_is_open(caller, Hold.experiment_id),
    )


async def find_hold(caller: Caller, hold_id: int, *, locked: bool = False) -> Hold:
    query = _readable(caller).where(Hold.id == hold_id)
    hold = (await caller.db.exec(query.with_for_update() if locked else query)).first()
    if hold is None:
        raise NotFound(f"There is no hold with id {hold_id}.")
    return hold


async def list_holds(
    caller: Caller,
    paging: Paging,
    status: str | None,
    agent: str | None = None,
    run_id: str | None = None,
    *,
    newest_first: bool = False,
) -> Page[HoldView]:
    query = _readable(caller)
    if status is not None:
        query = query.where(Hold.status == status)
    if agent is not None:
        query = query.where(Hold.agent_id == (await caller.find(Agent, agent)).id)
    if run_id is not None:
        query = query.where(Hold.run_id == run_id)
    rows, cursor = await read_page(caller.db, query, Hold.id, paging, newest_first=newest_first)
    return Page(items=[await view(caller.db, hold) for hold in rows], next=cursor)


async def count_pending(caller: Caller) -> int:
    pending = _readable(caller).where(Hold.status == "pending").with_only_columns(col(Hold.id))
    return (await caller.db.exec(select(func.count()).select_from(pending.subquery()))).one()


async def decide(caller: Caller, hold_id: int, request: Decision) -> Hold:
    """The first decision stands."""
    hold = await find_hold(caller, hold_id, locked=True)
    if hold.status != "pending":
        raise Conflict("This hold was already decided." if hold.decision else "This hold's run has ended.")
    if request.decision == "edit":
        original = decrypt(hold.encrypted_item).get("item")
        hold.edited = _keep(hold, redactor(hold.environment_id).restored(request.item, original))
    hold.status, hold.decision, hold.note = "decided", request.decision, request.note
    hold.decided_by, hold.decided_at = caller.name, now()
    await go_on(caller.db, hold, _decision(hold, redacted=True))
    after_commit(caller.db, lambda: _wake(hold))
    return hold


async def _wake(hold: Hold) -> None:
    """Every decision wakes its run here. The signal can be lost, so a waiting workflow also looks now and then."""
    if hold.workflow_id is not None:
        await temporal.try_to_signal(hold.workflow_id, DECIDED_SIGNAL)


async def announce(db: Session, hold: Hold) -> None:
    told = {name: getattr(hold, name) for name in _TOLD} | {"agent": (await db.get_one(Agent, hold.agent_id)).name}
    await outbox.emit(db, hold.environment_id, "hold.decided" if hold.decision else "hold.created", [told])


async def go_on(db: Session, hold: Hold, decision: dict[str, Any]) -> None:
    """Mark a production run as running again after a decision. A live test's hold has no such run."""
    if run := await db.get(ProductionRun, hold.run_id):
        run.status, run.holds = "running", [*run.holds, decision]
        await announce(db, hold)
