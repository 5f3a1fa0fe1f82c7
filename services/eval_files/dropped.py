"""The evals and tests that a file has lost while its agent changed. Deleting what an agent fails must not clear it."""

from collections.abc import Sized
from typing import NamedTuple

from sqlmodel import col
from sqlmodel.sql.expression import SelectOfScalar

from models.schemas.eval_files import EvalFile
from models.tables.agents import Agent, AgentVersion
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
    """Against a saved report if there is one, and else against the agent's files as the live version last ran them."""
    if plan.file.saved_versions:
        return _since_report(plan.file, version)
    if version.number == plan.agent.live or (before := await _last_on_live(caller, plan.agent, plan.origins)) is None:
        return Dropped([])
    if before.origin not in plan.origins:
        guess = "perhaps another eval file of this agent, since this one has never run in full on a live version"
        return Dropped([guess])
    lost = [_between(before, snapshot), *await _by_other_files(caller, plan)]
    had_no_regression = any(each.had_no_regression for each in lost if each.names)
    return Dropped([name for each in lost for name in each.names], had_no_regression)


def _since_report(file: EvalFile, version: AgentVersion) -> Dropped:
    saved, kept = file.saved_versions, {each.name for each in file.evals}
    evals = [name for name, ran in saved.items() if name not in kept and ran != version.fingerprint]
    tests = set(file.saved_tests) - {each.name for each in file.tests}
    return Dropped(_named(evals, () if version.fingerprint in saved.values() else tests))


def _between(before: Snapshot, after: Snapshot) -> Dropped:
    eval_ids = {each["eval_id"] for each in after.evals}
    evals = [each["name"] for each in before.evals if each["eval_id"] not in eval_ids]
    had_no_regression = any((each.get("require") or {}).get("no_regression") for each in before.evals)
    return Dropped(_named(evals, set(before.test_ids) - set(after.test_ids)), had_no_regression)


def _named(evals: list[str], tests: Sized) -> list[str]:
    return evals + ([counted(len(tests), "test")] if tests else [])


def _on_main(caller: Caller, agent: Agent) -> SelectOfScalar[Snapshot]:
    query = caller.own(Snapshot).join(AgentVersion, col(AgentVersion.id) == Snapshot.version_id)
    return query.where(
        AgentVersion.agent_id == agent.id, col(Snapshot.branch).is_(None), col(Snapshot.origin).is_not(None)
    )


async def _by_other_files(caller: Caller, plan: Plan) -> list[Dropped]:
    """By those that were last applied with a version that is newer than the live one."""
    query = _on_main(caller, plan.agent).where(col(Snapshot.origin).not_in(plan.origins))
    newest = query.distinct(col(Snapshot.origin)).order_by(col(Snapshot.origin), col(Snapshot.applied_at).desc())
    found = []
    for after in (await caller.db.exec(newest)).all():
        if (await caller.db.get_one(AgentVersion, after.version_id)).number > (plan.agent.live or 0):
            before = await _last_on_live(caller, plan.agent, [after.origin or ""])
            found += [_between(before, after)] if before and before.origin == after.origin else []
    return found


async def _last_on_live(caller: Caller, agent: Agent, origins: list[str]) -> Snapshot | None:
    """Failing that, on a version that was live before. A file that has not run on one may be another file, renamed."""
    query = _on_main(caller, agent).where(~col(AgentVersion.candidate))
    is_own = col(Snapshot.origin).in_(origins)
    whole = select_experiments().where(Experiment.agent_id == agent.id, IS_WHOLE)
    ran = query.where(is_own, whole.where(Experiment.snapshot_id == Snapshot.id).exists())
    has_run = (await caller.db.exec(ran.limit(1))).first() is not None
    best_first = (is_own if has_run else ~is_own, col(AgentVersion.number) == agent.live, col(Snapshot.applied_at))
    return (await caller.db.exec(query.order_by(*(each.desc() for each in best_first)).limit(1))).first()
