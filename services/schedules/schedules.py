"""Scheduled re-runs of an eval, or of an agent's conversation tests. Temporal Schedules keep their time."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from pydantic import ValidationError
from sqlmodel import col, select
from temporalio import client as api
from temporalio.service import RPCError, RPCStatusCode

from activities.contracts import ENGINE_QUEUE, SCHEDULED_WORKFLOW, Tick
from models.schemas.base import Page, Paging
from models.schemas.conversation_tests import NewTestRun
from models.schemas.experiments import NewExperiment
from models.schemas.schedules import NewSchedule, ScheduleChange, ScheduleView
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.evals import Eval, Schedule
from models.tables.experiments import Experiment
from runtime.settings import settings
from services.agents import registry, versions
from services.conversation_tests.test_runs import start_tests
from services.core import temporal
from services.core.caller import Caller, read_page
from services.core.database import Session, after_commit
from services.core.errors import Conflict, DomainError, Invalid, Unavailable
from services.experiments import lifecycle, views
from services.schedules.cron import expressions_of, names_time

# Ticks that were missed within this long make one run together; older ones are dropped.
CATCH_UP = timedelta(hours=1)
# Seconds by which Temporal's clock may differ from ours.
CLOCK_SLACK = 20


def _timer_id(schedule_id: int) -> str:
    return f"schedule-{schedule_id}"


def _timer(schedule: Schedule) -> api.Schedule:
    return api.Schedule(
        action=api.ScheduleActionStartWorkflow(
            SCHEDULED_WORKFLOW, schedule.id, id=_timer_id(schedule.id), task_queue=ENGINE_QUEUE
        ),
        spec=api.ScheduleSpec(cron_expressions=expressions_of(schedule.cron), time_zone_name=schedule.time_zone),
        policy=api.SchedulePolicy(overlap=api.ScheduleOverlapPolicy.SKIP, catchup_window=CATCH_UP),
        state=api.ScheduleState(paused=schedule.paused),
    )


@contextmanager
def _as_domain_errors() -> Iterator[None]:
    try:
        yield
    except (RPCError, RuntimeError) as problem:
        if isinstance(problem, RPCError) and problem.status == RPCStatusCode.INVALID_ARGUMENT:
            raise Invalid(f"{problem.message}.", "cron") from None
        raise Unavailable("Temporal, which keeps the schedules' time, cannot be reached. Try again shortly.") from None


async def _handle(schedule_id: int) -> api.ScheduleHandle:
    return (await temporal.client()).get_schedule_handle(_timer_id(schedule_id))


async def create_if_missing(schedule: Schedule) -> bool:
    with _as_domain_errors(), suppress(api.ScheduleAlreadyRunningError):
        client = await temporal.client()
        await client.create_schedule(_timer_id(schedule.id), _timer(schedule), rpc_timeout=temporal.RPC_TIMEOUT)
        return True
    return False


async def set_timer(schedule: Schedule) -> None:
    if not await create_if_missing(schedule):
        with _as_domain_errors():
            handle = await _handle(schedule.id)
            await handle.update(lambda _: api.ScheduleUpdate(_timer(schedule)), rpc_timeout=temporal.RPC_TIMEOUT)


async def try_to_remove(schedule_id: int) -> None:
    """One that is left behind removes itself at its next tick."""
    with suppress(RPCError, RuntimeError):
        await (await _handle(schedule_id)).delete(rpc_timeout=temporal.RPC_TIMEOUT)


async def next_tick(schedule: Schedule) -> datetime | None:
    if not schedule.paused:
        with suppress(RPCError, RuntimeError):
            described = await (await _handle(schedule.id)).describe(rpc_timeout=temporal.RPC_TIMEOUT)
            return next(iter(described.info.next_action_times), None)
    return None


async def view(caller: Caller, schedule: Schedule) -> ScheduleView:
    return await _view(caller, schedule, await next_tick(schedule))


async def _view(caller: Caller, schedule: Schedule, next_run: datetime | None) -> ScheduleView:
    db = caller.db
    last = await _last_experiment(db, schedule)
    return ScheduleView(
        **schedule.model_dump(),
        agent=(await db.get_one(Agent, schedule.agent_id)).name,
        eval=(await db.get_one(Eval, schedule.eval_id)).name if schedule.eval_id else None,
        next_run=next_run,
        last_experiment=last.id if last else None,
        last_status=last.progress.status if last else None,
        last_gate=await views.gate_of(caller, last) if last else None,
        last_verdict=last.progress.verdict if last else None,
    )


async def _last_experiment(db: Session, schedule: Schedule) -> Experiment | None:
    query = select(Experiment).where(Experiment.agent_id == schedule.agent_id, Experiment.schedule_id == schedule.id)
    query = query.where(col(Experiment.source_id).is_(None))
    return (await db.exec(query.order_by(col(Experiment.number).desc()).limit(1))).first()


async def list_schedules(
    caller: Caller, paging: Paging, of_eval: str | None = None, tests_of: Agent | None = None
) -> Page[ScheduleView]:
    query = caller.own(Schedule)
    if tests_of is not None:
        query = query.where(Schedule.agent_id == tests_of.id, col(Schedule.eval_id).is_(None))
    if of_eval is not None:
        query = query.where(Schedule.eval_id == (await caller.find(Eval, of_eval)).id)
    rows, cursor = await read_page(caller.db, query, Schedule.id, paging)
    ticks = await asyncio.gather(*map(next_tick, rows))
    return Page(items=[await _view(caller, *each) for each in zip(rows, ticks, strict=True)], next=cursor)


async def create_schedule(caller: Caller, request: NewSchedule) -> Schedule:
    row = await caller.find(Eval, request.eval, field="eval") if request.eval else None
    agent_id = row.agent_id if row else (await caller.find(Agent, request.tests_of or "", field="tests_of")).id
    schedule = await caller.create(
        Schedule,
        request.name,
        agent_id=agent_id,
        eval_id=row.id if row else None,
        cron=request.cron,
        time_zone=request.time_zone,
        options=request.options.model_dump(exclude_unset=True),
        created_by=caller.name,
    )
    await _check_options(caller.db, schedule, request.options)
    await set_timer(schedule)
    return schedule


async def _check_options(db: Session, schedule: Schedule, options: NewExperiment) -> None:
    if schedule.eval_id is None:
        _test_run(options, None)
    agent = await db.get_one(Agent, schedule.agent_id)
    version = await versions.runnable_version(db, agent, options.version)
    override = versions.changes_in(options.override)
    versions.overridden(version.config, override)
    versions.require_runnable(version, override, await registry.models_of(db, agent.environment_id))


def _test_run(options: NewExperiment, live: int | None) -> NewTestRun:
    """A schedule watches the live version, not whatever the draft holds at the time."""
    try:
        return NewTestRun.model_validate({"version": live} | options.model_dump(exclude_defaults=True))
    except ValidationError as invalid:
        first = invalid.errors()[0]
        raise Invalid(f"A run of tests cannot take this: {first['msg']}.", f"options.{first['loc'][0]}") from None


async def change_schedule(caller: Caller, name: str, change: ScheduleChange) -> Schedule:
    schedule = await caller.find(Schedule, name, locked=True)
    if "options" in change.model_fields_set:
        await _check_options(caller.db, schedule, change.options)
    schedule.sqlmodel_update(change.model_dump(exclude_unset=True))
    await set_timer(schedule)
    return schedule


async def set_paused(caller: Caller, name: str, paused: bool) -> Schedule:
    schedule = await caller.find(Schedule, name, locked=True)
    schedule.paused = paused
    await set_timer(schedule)
    return schedule


async def delete_schedule(caller: Caller, name: str) -> None:
    """Its experiments stay."""
    schedule = await caller.find(Schedule, name, locked=True)
    await caller.db.delete(schedule)
    after_commit(caller.db, lambda: try_to_remove(schedule.id))


async def run_now(caller: Caller, name: str) -> Experiment:
    return await _start(caller, await caller.find(Schedule, name, locked=True), None)


async def _start(caller: Caller, schedule: Schedule, key: str | None) -> Experiment:
    """The schedule's row must be locked, which is what keeps two of its experiments from overlapping."""
    last = await _last_experiment(caller.db, schedule)
    if last is not None and last.progress.status == "running" and (key is None or key != last.idempotency_key):
        raise Conflict(f"The schedule's last experiment, {last.id}, is still running. Wait for it, or cancel it.")
    await _require_in_use(caller.db, schedule)
    options = NewExperiment(**schedule.options)
    if schedule.eval_id is not None:
        name = (await caller.db.get_one(Eval, schedule.eval_id)).name
        experiment = await lifecycle.start_eval(caller, name, options, key, schedule_id=schedule.id)
    else:
        agent = await caller.db.get_one(Agent, schedule.agent_id)
        experiment = await start_tests(caller, agent.name, _test_run(options, agent.live), key)
        experiment.schedule_id = schedule.id
    schedule.problem = None
    return experiment


async def _require_in_use(db: Session, schedule: Schedule) -> None:
    for entry in (await db.get_one(Agent, schedule.agent_id), await db.get(Eval, schedule.eval_id or 0)):
        if entry is not None and entry.archived:
            noun = type(entry).__name__.lower()
            raise Conflict(f"The {noun} {entry.name!r} is archived. Restore it, and this schedule runs again.")


async def tick(db: Session, ticked: Tick, key: str) -> None:
    """Start the experiment of one tick of the timer. Safe to repeat."""
    schedule = await db.get(Schedule, ticked.schedule_id, with_for_update=True)
    if schedule is None:
        after_commit(db, lambda: try_to_remove(ticked.schedule_id))
    elif not schedule.paused and _is_genuine(schedule, ticked) and not await _is_served(db, schedule, ticked):
        caller = Caller(db, schedule.environment_id, "member", f"schedule {schedule.name}")
        try:
            await _start(caller, schedule, key)
        except DomainError as error:
            schedule.problem = str(error)


def _is_genuine(schedule: Schedule, ticked: Tick) -> bool:
    """Whoever can reach Temporal can make a timer tick. Where strangers can, only the schedule's own times count."""
    if not settings().temporal_signed:
        return True
    has_come = schedule.created_at.timestamp() <= ticked.due <= now().timestamp() + CLOCK_SLACK
    return has_come and names_time(schedule.cron, datetime.fromtimestamp(ticked.due, ZoneInfo(schedule.time_zone)))


async def _is_served(db: Session, schedule: Schedule, ticked: Tick) -> bool:
    """Whether an experiment began after this tick was due. That makes one run of all the ticks missed in downtime."""
    last = await _last_experiment(db, schedule)
    # A stranger could repeat a tick under another id, so there the run that it started must count.
    slack = -CLOCK_SLACK if settings().temporal_signed else CLOCK_SLACK
    return last is not None and last.created_at.timestamp() >= ticked.due + slack
