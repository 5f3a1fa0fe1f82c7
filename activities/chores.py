"""What every engine worker does for production between its activities, and how many seconds apart."""

from activities.webhooks import send_webhooks
from services import memory
from services.database import transaction
from services.production.orchestration import look_after_invocations
from services.traces import settling
from services.webhooks import outbox


async def _forget_old() -> None:
    for forget in (outbox.forget_old, settling.forget_old):
        async with transaction() as db:
            await forget(db)


PRODUCTION_CHORES = [
    (0.5, send_webhooks),
    (0.5, settling.settle_traces),
    (2, look_after_invocations),
    (2, memory.throw_away_experiments),
    (60, _forget_old),
]
