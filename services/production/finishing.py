"""All that follows from a production run's end, in the transaction that ends it, whichever way the run came."""

from collections.abc import Sequence
from typing import Any

from models.tables.production import ProductionRun
from services import collecting
from services.database import Session
from services.production import sessions
from services.production.counting import Tally
from services.production.names import agent_names
from services.production.usage import cost_of
from services.webhooks import outbox

_TOLD = ("id", "version", "capability", "source", "key", "session", "status", "duration", "error_code")


async def finished(db: Session, environment_id: int, runs: Sequence[ProductionRun], tally: Tally | None = None) -> None:
    """`tally` holds any other changes to the metrics that this transaction makes."""
    names = await agent_names(db, (run.agent_id for run in runs))
    for status in {run.status for run in runs}:
        events = (_event(run, names[run.agent_id]) for run in runs if run.status == status)
        await outbox.emit(db, environment_id, f"run.{status}", events)
    await sessions.update_conversations(db, environment_id, runs)
    await collecting.collect(db, runs)
    # Last, because every run of an agent wants these rows, and they stay locked until the commit.
    tally = tally or Tally()
    tally.add(runs)
    await tally.write(db)


def _event(run: ProductionRun, agent: str) -> dict[str, Any]:
    return {**{name: getattr(run, name) for name in _TOLD}, "agent": agent, "cost": cost_of(run.usage)}
