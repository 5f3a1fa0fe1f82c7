"""Starting a rollout, and the step that its workflow repeats until the evidence decides it."""

import secrets
from collections.abc import Sequence

from activities import contracts
from models.enums import RolloutStatus
from models.schemas.rollouts import Canary, FigureEvidence, NewRollout, RolloutEvidence, ServedVersion
from models.tables.agents import Agent, AgentVersion
from models.tables.base import now
from models.tables.monitors import Monitor
from models.tables.rollouts import Rollout
from scoring.canary import verdict
from scoring.statistics import figure, percent
from scoring.values import digest
from services.agents import registry, traffic, versions
from services.alerts.stalls import Stall, stall_of
from services.core import temporal
from services.core.caller import Caller, save
from services.core.database import Session, after_commit, sql
from services.core.errors import Conflict, DomainError, Invalid, page
from services.monitors import monitors
from services.releases import deployments, rollout_evidence, rollout_records
from services.releases.rollout_evidence import Look

# A monitor that should have sampled this many of the canary's runs, and has sampled none, is not scoring it.
UNSAMPLED = 100

_LAST_RUN = "SELECT coalesce(max(number), 0) FROM production_runs WHERE environment_id = :environment"


async def start(caller: Caller, name: str, request: NewRollout) -> Rollout:
    db, agent = caller.db, await caller.find(Agent, name, locked=True)
    if agent.live is None:
        raise Conflict(f"The agent {name!r} has no live version to compare with. Promote one first.")
    if other := await traffic.running_rollout(db, agent):
        message = f"v{other.version} is being rolled out already. Wait for {other.id} to end, or cancel it."
        raise Conflict(message, see=page("See the rollout", "rollouts", other.id))
    version = await versions.runnable_version(db, agent, request.version)
    _require_stand_in(version, await versions.find_version(db, agent, agent.live))
    monitor = await monitors.find(caller, name, request.monitor, field="monitor")
    if stall := await stall_of(db, monitor, since=now()):
        raise Conflict(f"The monitor {monitor.name!r} is not scoring: {stall.reason}. Mend it first.", "monitor")
    _require_reach(monitor, request)
    await deployments.require_ready(caller, agent, version)
    rollout = Rollout(
        **request.model_dump(),
        id=f"rol_{secrets.token_hex(8)}",
        created_by=caller.name,
        environment_id=caller.environment_id,
        agent_id=agent.id,
        live=agent.live,
        after_run=await _last_run(caller),
        message=f"v{version.number} has had no runs yet.",
    )
    rollout.basis = await _basis(db, agent, rollout, monitor)
    after_commit(db, lambda: try_to_start(rollout.id))
    return await save(db, rollout)


async def _last_run(caller: Caller) -> int:
    return int((await sql(caller.db, _LAST_RUN, environment=caller.environment_id)).scalar_one())


def _require_reach(monitor: Monitor, request: NewRollout) -> None:
    if "version" in monitor.filter:
        raise Invalid("It scores one version only. A rollout needs a monitor that scores both.", "monitor")
    if monitor.filter and request.promote:
        message = (
            "Its filter leaves runs out, and the canary would go live for those too, unscored. Use a monitor that has "
            "no filter, with a lower `sample` if need be, or leave out `promote`."
        )
        raise Invalid(message, "monitor")


def _require_stand_in(version: AgentVersion, live: AgentVersion) -> None:
    if version.number == live.number:
        raise Invalid(f"v{live.number} is live already. Name a candidate.", "version")
    offered = {each["name"] for each in version.capabilities}
    if lacking := [each["name"] for each in live.capabilities if each["name"] not in offered]:
        message = f"v{version.number} cannot take the live version's requests: it lacks {', '.join(lacking)}."
        raise Invalid(message, "version")


async def try_to_start(rollout_id: str) -> None:
    """Also again, if its workflow was ended by hand: a canary must never serve unwatched."""
    await temporal.try_to_start(contracts.ROLLOUT_WORKFLOW, rollout_id, rollout_id, again=True)


async def _basis(db: Session, agent: Agent, rollout: Rollout, monitor: Monitor) -> dict[str, str]:
    """The sample and the cost limit are left out: they change how much evidence comes, and not what it means."""
    stored = await monitors.stored_evaluators(db, monitor)
    named = [name for each in monitors.built(stored) for name in each.models().values()]
    judges = await registry.models_of(db, agent.environment_id, named)
    scoring = [
        sorted((each.id, each.version) for each in stored),
        [registry.meaning(judges[n]) for n in named if n in judges],
    ]
    both = [await versions.find_version(db, agent, number) for number in (rollout.version, rollout.live)]
    return {
        "monitor": digest([monitor.id, monitor.filter, scoring]),
        "versions": digest([await versions.current_fingerprint(db, agent, each) for each in both]),
    }


async def served(caller: Caller, name: str, key: str | None) -> ServedVersion:
    """The live version or, for a user or a session in a rollout's share, its candidate."""
    shown, agent = await deployments.live_version(caller, name), await caller.find(Agent, name)
    if (rollout := await traffic.serving_rollout(caller.db, agent)) is None:
        return ServedVersion(**shown.model_dump(), rollout=None)
    candidate = await versions.find_version(caller.db, agent, rollout.version)
    if key and traffic.in_share(rollout.id, key, rollout.share):
        shown = versions.view(agent, candidate)
    canary = Canary(id=rollout.id, version=rollout.version, share=rollout.share, config=candidate.config)
    return ServedVersion(**shown.model_dump(), rollout=canary)


async def change_share(caller: Caller, rollout_id: str, share: float) -> Rollout:
    rollout = await rollout_records.find(caller, rollout_id, locked=True)
    if rollout.status != "running":
        raise Conflict(f"The rollout has ended. {rollout.message}")
    rollout.earlier_shares = [*rollout.earlier_shares, [await _last_run(caller), rollout.share]]
    rollout.share = share
    return rollout


async def cancel(caller: Caller, rollout_id: str) -> Rollout:
    rollout = await rollout_records.find(caller, rollout_id)
    agent = await rollout_records.lock_with_agent(caller.db, rollout)
    if rollout.status == "running":
        await rollout_records.end(caller.db, agent, rollout, "cancelled", f"{caller.name} took v{rollout.version} out.")
    return rollout


async def step(db: Session, rollout_id: str) -> bool:
    """Look at the evidence once, and act on it. True once the rollout has ended."""
    rollout = await db.get(Rollout, rollout_id)
    if rollout is None or rollout.status != "running":
        return True
    agent = await db.get_one(Agent, rollout.agent_id)
    monitor = await monitors.lookup(db, agent, rollout.monitor)
    look = await rollout_evidence.look(db, rollout, monitor) if monitor else None
    # Read after the evidence, so that no score of an edited evaluator can be in it unnoticed.
    db.expire_all()
    await db.refresh(rollout)
    agent = await rollout_records.lock_with_agent(db, rollout)
    if rollout.status != "running":
        return True
    status, message, evidence = await _decide(db, agent, rollout, look)
    rollout.evidence, rollout.message, rollout.checked_at = evidence.model_dump(), message, now()
    if status == "passed" and rollout.promote:
        await _promote(db, agent, rollout)
    elif status != "running":
        await rollout_records.end(db, agent, rollout, status, message)
    return status != "running"


async def _decide(
    db: Session, agent: Agent, rollout: Rollout, look: Look | None
) -> tuple[RolloutStatus, str, RolloutEvidence]:
    canary, earlier = f"v{rollout.version}", RolloutEvidence(**rollout.evidence)
    stopped = f"{canary} was taken out, because the monitor {rollout.monitor!r}"
    if (monitor := await monitors.lookup(db, agent, rollout.monitor)) is None or look is None:
        return "rolled_back", f"{stopped} was deleted.", earlier
    basis = await _basis(db, agent, rollout, monitor)
    if basis["monitor"] != rollout.basis["monitor"]:
        return "rolled_back", f"{stopped} no longer scores as it did. Start the rollout again.", earlier
    if basis["versions"] != rollout.basis["versions"]:
        return "rolled_back", f"{canary} was taken out, because a model that is being compared was changed.", earlier
    evidence = look.evidence
    lacks_evidence = _lacks_scores(look) or look.lacks_runs or look.lacks_samples
    found = verdict((each.finding for each in evidence.figures), lacks_evidence=lacks_evidence)
    if found == "worse":
        losses = "; ".join(_loss(each) for each in evidence.figures if each.finding == "worse")
        return "rolled_back", f"{canary} was taken out, because it is worse than v{rollout.live}: {losses}.", evidence
    if stall := await _stall(db, rollout, monitor, look):
        evidence.runs = list(stall.runs)
        return "rolled_back", f"{stopped} has stopped scoring: {stall.reason}.", evidence
    if found == "within":
        limit = f"{100 * rollout.max_drop:g} points"
        note = " Runs outside the monitor's filter were not scored." if monitor.filter else ""
        return "passed", f"{canary} passed: every figure is within {limit} of v{rollout.live}.{note}", evidence
    return "running", _what_is_lacking(rollout, look), evidence


def _lacks_scores(look: Look) -> bool:
    """The error rate alone passes nothing."""
    return bool(look.silent) or len(look.evidence.figures) == 1


async def _stall(db: Session, rollout: Rollout, monitor: Monitor, look: Look) -> Stall | None:
    if not look.is_sampled and look.answered * monitor.sample >= UNSAMPLED:
        return Stall(f"it has sampled none of the runs of v{rollout.version}")
    stall = await stall_of(db, monitor, since=rollout.created_at)
    if stall or not look.evidence.canary_traffic.missing:
        return stall
    return await stall_of(db, monitor, since=rollout.created_at, version=rollout.version)


def _title(shown: FigureEvidence) -> str:
    return {"errors": "the error rate", "rate": repr(shown.name), "mean": f"the mean of {shown.name!r}"}[shown.kind]


def _loss(shown: FigureEvidence) -> str:
    canary, live = map(figure if shown.kind == "mean" else percent, (shown.canary or 0, shown.live or 0))
    return f"{_title(shown)} is {canary} against {live}, over {shown.pairs:,} pairs"


def _what_is_lacking(rollout: Rollout, look: Look) -> str:
    evidence = look.evidence
    unversioned = evidence.unversioned_runs
    unnamed = f" Runs that name no version count against v{rollout.version}: {unversioned:,}." if unversioned else ""
    return _main_lack(rollout, look) + unnamed


def _main_lack(rollout: Rollout, look: Look) -> str:
    evidence, canary = look.evidence, f"v{rollout.version}"
    for version, seen in ((rollout.version, evidence.canary_traffic), (rollout.live, evidence.live_traffic)):
        if not seen.scored:
            return f"v{version} has had no {'scored ' if seen.runs else ''}runs yet."
    if look.silent:
        return f"It cannot pass while no run has a score from {_listed([repr(each) for each in look.silent])}."
    if _lacks_scores(look):
        return "It cannot pass: none of the monitor's scores can be better or worse."
    if not (undecided := [each for each in evidence.figures if each.finding == "undecided"]):
        if look.lacks_runs:
            return f"It cannot pass while {canary} has less than its share of the runs. Some may be going unreported."
        return f"It cannot pass while the monitor samples less of {canary} than its share. Its filter may be why."
    for each in undecided:
        if (each.by_run or 0) <= -rollout.max_drop < (-1 if each.at_worst is None else each.at_worst):
            return (
                f"It cannot pass while {canary} does worse for the users with most runs: counted by run, "
                f"{_title(each)} is {-100 * (each.by_run or 0):.1f} points worse."
            )
    missing = evidence.canary_traffic.missing
    note = f" Sampled runs of {canary} that lack a score count against it: {missing:,}." if missing else ""
    return f"More runs are needed to decide {_listed([_title(each) for each in undecided])}.{note}"


def _listed(names: Sequence[str]) -> str:
    *first, last = [*names[:4], f"{len(names) - 4} more"] if names[5:] else names
    return f"{', '.join(first)} and {last}" if first else last


async def _promote(db: Session, agent: Agent, rollout: Rollout) -> None:
    """The publish requirement may have come on, or its tests changed, since the start."""
    caller = Caller(db, agent.environment_id, "admin", f"{rollout.created_by}'s rollout")
    version = await versions.find_version(db, agent, rollout.version)
    try:
        await deployments.require_ready(caller, agent, version)
    except DomainError:
        # The refusal may name held-out tests, and every role reads this message.
        refusal = "It did not go live, since it can no longer be published. Promote it to see why."
        await rollout_records.end(db, agent, rollout, "passed", f"{rollout.message} {refusal}")
        return
    await rollout_records.end(db, agent, rollout, "promoted", f"{rollout.message} It is now live.")
    await deployments.go_live(caller, agent, version, "promote")
