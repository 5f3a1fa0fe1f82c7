"""The Temporal Schedules that keep time for ours."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from temporalio import client as api
from temporalio.service import RPCError, RPCStatusCode

from activities.contracts import ENGINE_QUEUE, SCHEDULED_WORKFLOW
from models.tables.schedules import Schedule
from services import temporal
from services.errors import Invalid, Unavailable

# Turns that were missed within this long make one run together; older ones are dropped.
CATCH_UP = timedelta(hours=1)


def expressions_of(cron: str) -> list[str]:
    """In cron, a day of the month and a weekday each suffice. Temporal wants both, so it gets one rule for each."""
    fields = cron.split()
    if len(fields) != 5 or fields[2][0] in "*?" or fields[4][0] in "*?":
        return [cron]
    minute, hour, day, month, weekday = fields
    return [f"{minute} {hour} {day} {month} *", f"{minute} {hour} * {month} {weekday}"]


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
def _refusals() -> Iterator[None]:
    try:
        yield
    except (RPCError, RuntimeError) as problem:
        if isinstance(problem, RPCError) and problem.status == RPCStatusCode.INVALID_ARGUMENT:
            raise Invalid(f"{problem.message}.", "cron") from None
        raise Unavailable("Temporal, which keeps the schedules' time, cannot be reached. Try again shortly.") from None


async def _handle(schedule_id: int) -> api.ScheduleHandle:
    return (await temporal.client()).get_schedule_handle(_timer_id(schedule_id))


async def create_if_missing(schedule: Schedule) -> bool:
    with _refusals(), suppress(api.ScheduleAlreadyRunningError):
        client = await temporal.client()
        await client.create_schedule(_timer_id(schedule.id), _timer(schedule), rpc_timeout=temporal.RPC_TIMEOUT)
        return True
    return False


async def set_timer(schedule: Schedule) -> None:
    if not await create_if_missing(schedule):
        with _refusals():
            handle = await _handle(schedule.id)
            await handle.update(lambda _: api.ScheduleUpdate(_timer(schedule)), rpc_timeout=temporal.RPC_TIMEOUT)


async def try_to_remove(schedule_id: int) -> None:
    """One that is left behind removes itself at its next turn."""
    with suppress(RPCError, RuntimeError):
        await (await _handle(schedule_id)).delete(rpc_timeout=temporal.RPC_TIMEOUT)


async def next_turn(schedule: Schedule) -> datetime | None:
    if not schedule.paused:
        with suppress(RPCError, RuntimeError):
            described = await (await _handle(schedule.id)).describe(rpc_timeout=temporal.RPC_TIMEOUT)
            return next(iter(described.info.next_action_times), None)
    return None
