"""What an experiment is compared with by default."""

from typing import Any

from sqlalchemy import ColumnElement, func
from sqlmodel import col, or_, select
from sqlmodel.sql.expression import SelectOfScalar

from models.tables.agents import AgentVersion
from models.tables.experiments import Experiment
from services.database import Session
from services.errors import Invalid, NotFound
from services.experiments import yardsticks

_LINE = func.coalesce(Experiment.root_number, Experiment.number)
# How far back to look for a baseline that no outage spoiled.
_LOOK_BACK = 20
_WHOLE = (col(Experiment.status) == "completed", ~col(Experiment.partial))
_PLAIN = col(Experiment.override).is_(None)


def seen_from(experiment: Experiment) -> ColumnElement[bool]:
    """A condition on experiments: those of the main branch, and those of this one's own."""
    return or_(col(Experiment.branch).is_(None), Experiment.branch == experiment.branch)


async def default_baseline(db: Session, experiment: Experiment) -> Experiment | None:
    return await _best_of(db, experiment, await _baseline_line(db, experiment))


async def _best_of(db: Session, experiment: Experiment, line: int | None) -> Experiment | None:
    """Among an experiment, its re-scores and its retries: the newest that was scored like this one."""
    if line is None:
        return None
    query = select(Experiment).where(Experiment.agent_id == experiment.agent_id, line == _LINE, *_WHOLE)
    found = (await db.exec(query.where(seen_from(experiment)).order_by(col(Experiment.number).desc()))).all()
    # Passing over a spoiled re-score also lets the next gate re-score again.
    found = [each for each in found if each.summary and _is_sound(each.summary)] or found
    return next((each for each in found if each.scoring == experiment.scoring), found[0])


def _whole_lines(experiment: Experiment, branch: str | None) -> SelectOfScalar[Any]:
    lines = select(_LINE).where(Experiment.agent_id == experiment.agent_id, Experiment.kind == experiment.kind, *_WHOLE)
    return lines.where(Experiment.branch == branch, col(Experiment.sample).is_(None))


def _peers(experiment: Experiment) -> SelectOfScalar[Any]:
    """Always on the main branch. A branch has its items in a dataset of its own."""
    peers = _whole_lines(experiment, None)
    if experiment.branch is not None:
        return peers.where(Experiment.eval_id == experiment.main_eval_id)
    return peers.where(Experiment.eval_id == experiment.eval_id, Experiment.dataset_id == experiment.dataset_id)


def _place(experiment: Experiment) -> int:
    """One that is not saved yet comes after all."""
    return experiment.line or 2**62


async def _baseline_line(db: Session, experiment: Experiment) -> int | None:
    peers = _peers(experiment)
    earlier = peers.where(_place(experiment) > _LINE).order_by(_LINE.desc())
    choices = [_on_live(earlier, experiment)]
    if experiment.schedule_id is not None:
        choices.insert(0, earlier.where(Experiment.schedule_id == experiment.schedule_id))
    if experiment.branch is not None:
        # Failing that, the best that the main branch has; and for one who never runs there, the branch's own last.
        mine = _whole_lines(experiment, experiment.branch).where(Experiment.eval_name == experiment.eval_name, _PLAIN)
        mine = mine.where(Experiment.dataset_id == experiment.dataset_id, _place(experiment) > _LINE)
        mine = mine.order_by(_LINE.desc())
        # Another version comes first, so that running a worse one twice does not clear it.
        changed = mine.where(Experiment.fingerprint != experiment.fingerprint)
        choices += [_as_live(earlier, experiment), earlier.where(_PLAIN), changed, mine]
    elif not await _is_plain_live(db, experiment):
        # A change that was tried before the live version was takes the first baseline that there is.
        choices.append(_on_live(peers, experiment).order_by(_LINE))
    found: list[Any] = []
    for query in choices:
        rows = (await db.execute(query.add_columns(col(Experiment.summary)).limit(_LOOK_BACK))).all()
        if sound := [line for line, summary in rows if _is_sound(summary)]:
            return int(sound[0])
        found += [line for line, _ in rows]
    return int(found[0]) if found else None


def _is_sound(summary: dict[str, Any]) -> bool:
    """Not if the agent was away, or it or the judge broke throughout: against that, no regression would show."""
    spoiled = summary["faults"]["judge"] + summary["faults"]["platform"]
    return not summary["unreached"] and max(spoiled, summary["outcomes"]["error"]) < summary["runs"]


def _on_live(query: SelectOfScalar[Any], experiment: Experiment) -> SelectOfScalar[Any]:
    on_version = query.join(AgentVersion, col(AgentVersion.id) == Experiment.version_id)
    return on_version.where(AgentVersion.number == experiment.live_version, _PLAIN)


async def _is_plain_live(db: Session, experiment: Experiment) -> bool:
    version = await db.get_one(AgentVersion, experiment.version_id)
    return experiment.override is None and version.number == experiment.live_version


def _as_live(query: SelectOfScalar[Any], experiment: Experiment) -> SelectOfScalar[Any]:
    live = select(AgentVersion.fingerprint).where(
        AgentVersion.agent_id == experiment.agent_id, AgentVersion.number == experiment.live_version
    )
    return query.where(Experiment.fingerprint == live.scalar_subquery())


async def _stand_in(db: Session, experiment: Experiment) -> Experiment | None:
    """An experiment whose override made it the same as the live version, as when that was made from it."""
    query = _as_live(_peers(experiment), experiment).where(_place(experiment) > _LINE)
    return await _best_of(db, experiment, (await db.exec(query.order_by(_LINE.desc()).limit(1))).first())


async def to_defend(db: Session, experiment: Experiment) -> Experiment | None:
    """What a gate compares with. Without the stand-in, a version made from an override would have no defence."""
    if experiment.baseline_id is not None:
        return await db.get_one(Experiment, experiment.baseline_id)
    return await default_baseline(db, experiment) or await _stand_in(db, experiment)


async def baseline_of(db: Session, experiment: Experiment) -> Experiment:
    if experiment.baseline_id is not None:
        return await db.get_one(Experiment, experiment.baseline_id)
    if baseline := await default_baseline(db, experiment):
        return baseline
    if experiment.branch is not None:
        raise NotFound(
            f"{experiment.id} has no baseline: it has no whole run before it, on the main branch or its own."
        )
    place = f"version {experiment.live_version}, which was live when it started"
    if stand_in := await _stand_in(db, experiment):
        advice = f"{stand_in.id} tested the same content as an override, so name that in `with`"
        raise NotFound(f"{experiment.id} has no baseline on {place}. But {advice}.", stand_in=stand_in.id)
    if await _is_plain_live(db, experiment):
        cause = f"it is the first to run to its end on {place}. Later experiments are compared with it"
    else:
        cause = f"nothing has run to its end, without overrides, on {place}. Run that version"
    raise NotFound(f"{experiment.id} has no baseline: {cause}; or name another experiment in `with`.")


async def to_settle_against(db: Session, experiment: Experiment) -> str:
    """The baseline of an experiment that is to stop early. It is fixed before the first run."""
    baseline = await default_baseline(db, experiment) or await _stand_in(db, experiment)
    if baseline is None:
        raise Invalid("There is no baseline to settle against. Run this eval on the live version first.", "stop_early")
    if changed := yardsticks.differing(experiment.scoring, baseline.scoring):
        message = f"The evaluators changed since the baseline ({', '.join(changed)}). Re-score {baseline.id} first."
        raise Invalid(message, "stop_early", rescore=baseline.id)
    return baseline.id
