"""Drawing a labelling queue's runs at random.

Runs are put in the order of a hash of the queue's seed and their id. So any first part of a queue is a random sample,
and a later draw goes on where the last one stopped.
"""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError
from sqlalchemy import Select, Text, cast, func, select
from sqlmodel import col

from models.schemas.experiments import ChosenRuns
from models.schemas.production import RunFilter
from models.tables.agents import Agent
from models.tables.experiments import Experiment, Run
from models.tables.labelling import DrawnRun, LabelQueue
from models.tables.monitors import MonitoredRun
from models.tables.production import ProductionRun
from services.core.caller import Caller
from services.core.database import copy_rows
from services.core.errors import Invalid, within
from services.experiments import search as experiment_search
from services.production import search as production_search


def checked_filter(given: dict[str, Any], *, of_experiment: bool) -> dict[str, Any]:
    """Without the fields that filter nothing."""
    kind: type[BaseModel] = ChosenRuns if of_experiment else RunFilter
    known = [name for name in kind.model_fields if name != "agent"]
    for name in given.keys() - known:
        raise Invalid(f"There is no such filter; there are: {', '.join(known)}.", f"filter.{name}")
    try:
        wanted = kind.model_validate(given)
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        raise Invalid(f"{problem['msg']}.", ".".join(["filter", *map(str, problem["loc"])])) from None
    fields = wanted.model_dump(mode="json", exclude_defaults=True)
    return {name: value for name, value in fields.items() if value not in ("", [])}


async def _of_experiment(caller: Caller, queue: LabelQueue) -> Select[Any]:
    experiment = await caller.db.get_one(Experiment, queue.experiment_id)
    answered = [col(Run.state) == "done", col(Run.outcome).not_in(("error", "asked"))]
    if queue.filter:
        wanted = experiment_search.Search.of(ChosenRuns(**queue.filter))
        answered += await experiment_search.conditions_on_runs(caller, experiment, wanted)
    run_id = col(Run.experiment_id) + "-run-" + cast(col(Run.seq) + 1, Text)
    return select(run_id.label("id")).where(col(Run.experiment_id) == experiment.id, *answered)


def monitored_before(queue: LabelQueue, monitor_id: int) -> list[Any]:
    """Conditions on `MonitoredRun`: a random sample of production was drawn from runs that include this one."""
    wanted, started = RunFilter(**queue.filter), col(MonitoredRun.started_at)
    found = [col(MonitoredRun.monitor_id) == monitor_id, col(MonitoredRun.number) <= queue.last_number]
    found += [col(MonitoredRun.scored_at) <= queue.created_at] if queue.monitor_id else []
    found += [func.coalesce(MonitoredRun.version, 0) == queue.filter["version"]] if "version" in queue.filter else []
    found += [started >= wanted.since] if wanted.since else []
    return found + ([started < wanted.until] if wanted.until else [])


async def _of_production(caller: Caller, queue: LabelQueue) -> Select[Any]:
    agent = await caller.db.get_one(Agent, queue.agent_id)
    there = [col(ProductionRun.status) == "completed", ~col(ProductionRun.conversation_deleted)]
    there.append(col(ProductionRun.number) <= queue.last_number)
    if queue.monitor_id is not None:
        scored = select(col(MonitoredRun.key)).where(*monitored_before(queue, queue.monitor_id))
        there.append(col(ProductionRun.id).in_(scored.where(col(MonitoredRun.outcome) != "skipped")))
    matching = await production_search.all_matching(caller, RunFilter(**queue.filter, agent=agent.name), there)
    return select(col(ProductionRun.id).label("id")).where(*matching)


async def draw(caller: Caller, queue: LabelQueue, size: int) -> int:
    """Add up to `size` runs that have an answer to a queue that is locked. Returns how many."""
    with within("filter"):
        runs = (await (_of_experiment if queue.experiment_id else _of_production)(caller, queue)).subquery()
    is_drawn = select(DrawnRun).filter_by(queue_id=queue.id).where(col(DrawnRun.run_id) == runs.c.id).exists()
    query = select(runs.c.id, func.count().over()).where(~is_drawn).order_by(func.md5(f"{queue.seed} " + runs.c.id))
    found: Sequence[Any] = (await (await caller.db.connection()).execute(query.limit(size))).all()
    rows = ((queue.id, position, run_id) for position, (run_id, _) in enumerate(found, queue.runs + 1))
    await copy_rows(caller.db, "drawn_runs (queue_id, position, run_id)", rows)
    queue.drawn_from = queue.runs + (found[0][1] if found else 0)
    queue.runs += len(found)
    return len(found)
