"""The hourly purge of all that is kept only for a while."""

from functools import partial

from activities import contracts
from activities.definition import define
from services import access, idempotency, pruning, retention
from services.database import patiently
from services.relay import hosts


@define(contracts.PURGE)
async def purge(_: None) -> int:
    await patiently(hosts.sweep)
    purged = 0
    for some in (retention.purge_some, idempotency.purge_some, pruning.drop_idle_experiments, pruning.close_snapshots):
        while count := await patiently(some):
            purged += count
    for environment_id in await patiently(access.environment_ids):
        await patiently(partial(pruning.drop_unused, environment_id=environment_id))
    return purged
