"""The purge of old tool calls."""

from activities import contracts
from activities.definition import define
from services import retention
from services.database import patiently


@define(contracts.PURGE)
async def purge(_: None) -> int:
    purged = 0
    while count := await patiently(retention.purge_some):
        purged += count
    return purged
