"""The hourly purge: all background work that can wait, run by Temporal on a Schedule."""

from collections.abc import Awaitable, Callable
from functools import partial

from activities import contracts
from activities.definition import define
from services.accounts import tokens
from services.core import idempotency
from services.core.database import Session, with_db_retry
from services.core.errors import isolated
from services.experiments import limits
from services.gateway import memory
from services.maintenance import retention
from services.production import feedback
from services.relay import connections
from services.webhooks import outbox

# Each gets a transaction, and is called again for as long as it returns a count of rows.
STEPS: tuple[Callable[[Session], Awaitable[int | None]], ...] = (
    connections.sweep,
    limits.drop_expired_leases,
    memory.purge_some,
    feedback.purge_some,
    outbox.purge_some,
    retention.purge_traces,
    idempotency.purge_some,
    retention.purge_some,
    retention.drop_idle_experiments,
    retention.close_snapshots,
    retention.purge_documents,
)


@define(contracts.PURGE)
async def purge(_: None) -> int:
    purged = 0
    for step in STEPS:
        with isolated(f"run {step.__module__}.{step.__name__}"):
            while count := await with_db_retry(step):
                purged += count
    for environment_id in await with_db_retry(tokens.environment_ids):
        with isolated(f"drop the unused snapshots of environment {environment_id}"):
            await with_db_retry(partial(retention.drop_unused, environment_id=environment_id))
    return purged
