"""The activity behind a schedule's turn."""

from temporalio import activity

from activities import contracts
from activities.definition import define
from services import schedules
from services.database import patiently


@define(contracts.TAKE_TURN)
async def take_turn(turn: contracts.Turn) -> None:
    # Temporal puts the turn's time in the workflow's id, so a retried activity starts nothing new.
    key = str(activity.info().workflow_id)
    await patiently(lambda db: schedules.take_turn(db, turn, key))
