"""Narrowing a list of runs to those that it made something of."""

from typing import Any

from sqlalchemy import ColumnElement, cast, select
from sqlalchemy.dialects.postgresql import JSONB

from models.schemas.production import RunFilter
from models.tables.agents import Agent
from models.tables.monitors import Monitor, MonitoredRun
from models.tables.production import ProductionRun
from services.core.caller import Caller
from services.core.errors import Invalid

_DONE: Any = MonitoredRun.__table__.c  # type: ignore[attr-defined]
_OF_RUN = {
    "passed": _DONE.outcome == "passed",
    "failed": _DONE.outcome == "failed",
    "scored": _DONE.outcome.in_(("passed", "failed", "scored")) & ~_DONE.broke,
    "unscored": (_DONE.outcome == "no_scores") & ~_DONE.broke,
    "broken": _DONE.broke,
    "error": _DONE.outcome == "error",
    "skipped": _DONE.outcome == "skipped",
}
_OF_SCORE: dict[str | None, dict[str, bool]] = {
    "passed": {"passed": True},
    "failed": {"passed": False},
    "broken": {"broke": True},
    None: {},
}


async def conditions(caller: Caller, wanted: RunFilter) -> list[ColumnElement[bool]]:
    """On production runs, for the filter's fields that are about a monitor."""
    if wanted.monitor is None:
        for field in ("monitor_score", "monitor_result", "evaluator_version"):
            if getattr(wanted, field) is not None:
                raise Invalid("This needs the `monitor` that it is about.", field)
        return []
    monitor = await _monitor(caller, wanted)
    of_session = [_DONE.key == ProductionRun.session, _DONE.run_id == ProductionRun.id]
    # The period is repeated here, so that only that part of the monitor's index is read.
    done = select(_DONE.number).where(
        _DONE.monitor_id == monitor.id,
        *(of_session if monitor.unit == "session" else [_DONE.key == ProductionRun.id]),
        *([_DONE.started_at >= wanted.since] if wanted.since else []),
        *([_DONE.started_at < wanted.until] if wanted.until else []),
    )
    return [done.where(*_result_is(wanted)).exists()]


async def _monitor(caller: Caller, wanted: RunFilter) -> Monitor:
    if wanted.agent is None:
        raise Invalid("This needs the `agent` whose monitor it is.", "monitor")
    query = caller.own(Monitor).filter_by(agent_id=(await caller.find(Agent, wanted.agent)).id, name=wanted.monitor)
    if (monitor := (await caller.db.exec(query)).first()) is None:
        raise Invalid(f"The agent {wanted.agent!r} has no monitor named {wanted.monitor!r}.", "monitor")
    return monitor


def _result_is(wanted: RunFilter) -> list[ColumnElement[bool]]:
    name, result = wanted.monitor_score, wanted.monitor_result
    if name is None:
        if wanted.evaluator_version is not None:
            raise Invalid("This needs the `monitor_score` that it is about.", "evaluator_version")
        return [_OF_RUN[result]] if result else []
    if result not in _OF_SCORE:
        raise Invalid("A score's result is passed, failed or broken.", "monitor_result")
    found = [_DONE.results.contains({name: _OF_SCORE[result]})]
    if wanted.evaluator_version is not None:
        given_by = cast(_DONE.evaluators, JSONB)[_DONE.results[name]["evaluator"].astext]
        found.append(given_by.as_integer() == wanted.evaluator_version)
    return found
