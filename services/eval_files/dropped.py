"""The evals and tests that a file has lost while its agent changed. Deleting what an agent fails must not clear it."""

from collections.abc import Sized
from typing import NamedTuple

from sqlmodel import col

from models.tables.agents import AgentVersion
from models.tables.evals import Snapshot
from models.tables.experiments import Experiment, select_experiments
from services.core.caller import Caller
from services.eval_files.plan import Plan
from services.experiments.baselines import IS_WHOLE
from services.experiments.reports import counted


class Dropped(NamedTuple):
    names: list[str]
    # Before the change. Dropping the last eval that required it must not lift the requirement.
    had_no_regression: bool = False


async def dropped_by(caller: Caller, plan: Plan, version: AgentVersion, snapshot: Snapshot) -> Dropped:
    """Against a saved report if there is one, and else against the file as it was last applied on the live version."""
    if saved := plan.file.saved_versions:
        kept, tests = {each.name for each in plan.file.evals}, {each.name for each in plan.file.tests}
        evals = [name for name, ran in saved.items() if name not in kept and ran != version.fingerprint]
        gone = set() if version.fingerprint in saved.values() else set(plan.file.saved_tests) - tests
        return Dropped(_named(evals, gone))
    if version.number == plan.agent.live or (before := await _last_on_live(caller, plan)) is None:
        return Dropped([])
    if before.origin not in plan.origins:
        guess = "perhaps another eval file of this agent, since this one has never run in full on a live version"
        return Dropped([guess])
    eval_ids = {each["eval_id"] for each in snapshot.evals}
    evals = [each["name"] for each in before.evals if each["eval_id"] not in eval_ids]
    had_no_regression = any((each.get("require") or {}).get("no_regression") for each in before.evals)
    return Dropped(_named(evals, set(before.test_ids) - set(snapshot.test_ids)), had_no_regression)


def _named(evals: list[str], tests: Sized) -> list[str]:
    return evals + ([counted(len(tests), "test")] if tests else [])


async def _last_on_live(caller: Caller, plan: Plan) -> Snapshot | None:
    """Failing that, on a version that was live before. A file that has not run on one may be another file, renamed."""
    query = caller.own(Snapshot).join(AgentVersion, col(AgentVersion.id) == Snapshot.version_id)
    query = query.where(AgentVersion.agent_id == plan.agent.id, ~col(AgentVersion.candidate))
    query = query.where(col(Snapshot.branch).is_(None), col(Snapshot.origin).is_not(None))
    is_own = col(Snapshot.origin).in_(plan.origins)
    whole = select_experiments().where(Experiment.agent_id == plan.agent.id, IS_WHOLE)
    ran = query.where(is_own, whole.where(Experiment.snapshot_id == Snapshot.id).exists())
    has_run = (await caller.db.exec(ran.limit(1))).first() is not None
    best_first = (is_own if has_run else ~is_own, col(AgentVersion.number) == plan.agent.live, col(Snapshot.applied_at))
    return (await caller.db.exec(query.order_by(*(each.desc() for each in best_first)).limit(1))).first()
