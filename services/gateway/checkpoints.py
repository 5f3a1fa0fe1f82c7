"""What a run with real tools remembers across a pause or a crash."""

from typing import Any

from models.tables.holds import Checkpoint
from services.database import Session, sql
from services.gateway.attempts import Attempt
from services.secrets import seal, unseal


async def load(db: Session, run_id: str, name: str) -> dict[str, Any]:
    row = await db.get(Checkpoint, (run_id, name))
    return unseal(row.sealed) if row else {}


async def store(attempt: Attempt, name: str, state: dict[str, Any]) -> None:
    await attempt.db.merge(Checkpoint(run_id=attempt.run_id, name=name, sealed=seal(state)))


async def forget(db: Session, run_id: str) -> None:
    """For a run that has ended."""
    await sql(db, "DELETE FROM checkpoints WHERE run_id = :run", run=run_id)
