"""The purge of old tool calls, and of what relays left behind."""

from activities import contracts
from activities.definition import define
from services import retention
from services.database import patiently
from services.relay import hosts


@define(contracts.PURGE)
async def purge(_: None) -> int:
    await patiently(hosts.sweep)
    purged = 0
    while count := await patiently(retention.purge_some):
        purged += count
    return purged
