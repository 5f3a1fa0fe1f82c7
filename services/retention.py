"""Tool calls are kept for 90 days. Tests hold their own copies, and are not touched."""

from contextlib import suppress
from datetime import timedelta

from sqlmodel import select
from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
)

from activities import contracts
from models.tables.base import now
from models.tables.conversations import Conversation
from services import temporal
from services.database import Session, sql

KEPT_FOR = timedelta(days=90)
SCHEDULE_ID = "purge-tool-calls"
BATCH = 1000
# A run that still waits for a person needs its record, or its tools would run again.
_PURGE = """
    DELETE FROM {0} WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM {0} WHERE created_at < :before AND run_id NOT IN (
            SELECT run_id FROM holds WHERE status = 'pending' OR decided_at >= :before
        ) LIMIT :batch
    ))
"""


async def ensure_schedule() -> None:
    action = ScheduleActionStartWorkflow(contracts.PURGE_WORKFLOW, id=SCHEDULE_ID, task_queue=contracts.ENGINE_QUEUE)
    # Hourly, so that a server that runs only now and then still gets to it. After downtime it catches up once.
    spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(every=timedelta(hours=1))])
    schedule = Schedule(action, spec, SchedulePolicy(catchup_window=timedelta(hours=1)))
    with suppress(ScheduleAlreadyRunningError):
        await (await temporal.client()).create_schedule(SCHEDULE_ID, schedule)


async def purge_some(db: Session) -> int:
    """Returns how many rows it dealt with; none once there is nothing left."""
    before, count = now() - KEPT_FOR, 0
    for table in ("tool_calls", "checkpoints"):
        count += (await sql(db, _PURGE.format(table), before=before, batch=BATCH)).rowcount
    old = select(Conversation).where(Conversation.tool_calls == "kept", Conversation.updated_at < before)
    for conversation in await db.exec(old.limit(BATCH // 10).with_for_update()):
        conversation.messages = [
            {name: value for name, value in message.items() if name != "tool_calls"}
            for message in conversation.messages
            if message["role"] != "tool" and (message.get("content") or not message.get("tool_calls"))
        ]
        conversation.tool_calls, count = "purged", count + 1
    return count
