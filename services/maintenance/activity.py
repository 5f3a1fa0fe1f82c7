"""What the installation is doing, which decides whether an on-demand server may stop or be shared."""

from sqlmodel import col, select

from models.schemas.server import ServerActivity
from models.tables.agents import Model
from models.tables.evals import Snapshot
from services.agents.credentials import uses_servers_key
from services.core.database import Session, sql

# A run that waits for a person is not among them: it may wait for days, and needs no server meanwhile.
_WORK = {
    "experiments": "experiment_progress WHERE status = 'running'",
    "sweeps": "sweeps WHERE status = 'running'",
    "production runs": "production_runs WHERE status = 'running'",
    "analyses of failures": "theme_analyses WHERE status = 'running'",
    "generations of cases": "generations WHERE status = 'running'",
    "backfills": "backfills JOIN monitors m ON m.id = monitor_id WHERE status = 'running' AND NOT paused",
    "runs to score": "monitor_queue JOIN monitors m ON m.id = monitor_id WHERE due_at <= now() AND NOT paused",
    # One whose workflow was lost starts again only when somebody asks for it.
    "proposals": "proposals WHERE status = 'drafting' AND created_at > now() - interval '1 hour'",
}


async def running_work(db: Session) -> dict[str, int]:
    counts = await sql(db, "SELECT " + ", ".join(f"(SELECT count(*) FROM {rows})" for rows in _WORK.values()))
    return {kind: count for kind, count in zip(_WORK, counts.one(), strict=True) if count}


async def activity(db: Session) -> ServerActivity:
    models = [model.model_dump() for model in await db.exec(select(Model))]
    for listed in await db.exec(select(Snapshot.models).where(~col(Snapshot.closed)).distinct()):
        models += listed
    own_keys = any(uses_servers_key(each["model"], each["api_base"], each["encrypted_credentials"]) for each in models)
    return ServerActivity(work=await running_work(db), uses_own_keys=own_keys)
