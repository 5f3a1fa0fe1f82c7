"""Background work: the hourly purge, and what every engine worker does between its activities."""

from functools import partial

from activities import contracts
from activities.definition import define
from activities.webhooks import send_webhooks
from services.accounts import tokens
from services.core import idempotency
from services.core.database import transaction, with_db_retry
from services.gateway import memory
from services.maintenance import retention
from services.production import traces
from services.production.invocations import reconcile_invocations
from services.relay import connections
from services.webhooks import outbox


@define(contracts.PURGE)
async def purge(_: None) -> int:
    await with_db_retry(connections.sweep)
    purged = 0
    for some in (
        retention.purge_some,
        idempotency.purge_some,
        retention.drop_idle_experiments,
        retention.close_snapshots,
    ):
        while count := await with_db_retry(some):
            purged += count
    for environment_id in await with_db_retry(tokens.environment_ids):
        await with_db_retry(partial(retention.drop_unused, environment_id=environment_id))
    return purged


async def _forget_old() -> None:
    for forget in (outbox.purge_old, traces.purge_old):
        async with transaction() as db:
            await forget(db)


PRODUCTION_CHORES = [
    (0.5, send_webhooks),
    (0.5, traces.settle_traces),
    (2, reconcile_invocations),
    (2, memory.throw_away_experiments),
    (60, _forget_old),
]
