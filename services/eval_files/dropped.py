"""The evals and tests that a file has lost while its agent changed. Deleting what an agent fails must not clear it."""

from sqlmodel import col

from models.tables.agents import AgentVersion
from models.tables.evals import Snapshot
from services.core.caller import Caller
from services.eval_files.plan import Plan
from services.experiments.reports import counted


async def dropped_by(caller: Caller, plan: Plan, version: AgentVersion, snapshot: Snapshot) -> list[str]:
    """Against a saved report if there is one, and else against the file as it was last applied on the live version."""
    if saved := plan.file.saved_versions:
        kept = {each.name for each in plan.file.evals}
        return [name for name, ran in saved.items() if name not in kept and ran != version.fingerprint]
    if version.number == plan.agent.live or (before := await _last_on_live(caller, plan)) is None:
        return []
    eval_ids = {each["eval_id"] for each in snapshot.evals}
    tests = len(set(before.test_ids) - set(snapshot.test_ids))
    evals = [each["name"] for each in before.evals if each["eval_id"] not in eval_ids]
    whose = "" if before.origin in plan.origins else " of another eval file for this agent"
    return [name + whose for name in evals + ([counted(tests, "test")] if tests else [])]


async def _last_on_live(caller: Caller, plan: Plan) -> Snapshot | None:
    """Failing that, on a version that was live before. A file with no such past may be another one, renamed."""
    query = caller.own(Snapshot).join(AgentVersion, col(AgentVersion.id) == Snapshot.version_id)
    query = query.where(AgentVersion.agent_id == plan.agent.id, ~col(AgentVersion.candidate))
    query = query.where(col(Snapshot.branch).is_(None), col(Snapshot.origin).is_not(None))
    best_first = (col(Snapshot.origin).in_(plan.origins), col(AgentVersion.number) == plan.agent.live)
    query = query.order_by(*(each.desc() for each in best_first), col(Snapshot.applied_at).desc())
    return (await caller.db.exec(query.limit(1))).first()
