"""What follows from a production run's hold, and from its decision."""

from typing import Any

from models.tables.agents import Agent
from models.tables.holds import Hold
from models.tables.production import ProductionRun
from services.database import Session
from services.webhooks import outbox

_TOLD = ("id", "run_id", "key", "question", "decision", "decided_by")


async def announce(db: Session, hold: Hold) -> None:
    told = {name: getattr(hold, name) for name in _TOLD} | {"agent": (await db.get_one(Agent, hold.agent_id)).name}
    await outbox.emit(db, hold.environment_id, "hold.decided" if hold.decision else "hold.created", [told])


async def go_on(db: Session, hold: Hold, decision: dict[str, Any]) -> None:
    """A live test's hold has no production run, so nothing follows from it here."""
    if run := await db.get(ProductionRun, hold.run_id):
        run.status, run.holds = "running", [*run.holds, decision]
        await announce(db, hold)
