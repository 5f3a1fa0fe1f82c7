"""Whether an experiment could run now."""

import shutil

from temporalio.service import RPCError

from runtime.settings import settings
from services import presence, temporal
from services.database import OUTAGES, transaction

# Postgres stops, rather than says why, when it cannot add a log file of this size.
LOG_FILE_BYTES = 16 * 2**20


def home_is_full() -> bool:
    return shutil.disk_usage(settings().home).free < LOG_FILE_BYTES


async def missing_parts() -> list[str]:
    try:
        async with transaction() as db:
            missing = [] if "engine" in await presence.roles_present(db) else ["a worker"]
    except OUTAGES:
        missing = ["Postgres"]
    try:
        await (await temporal.client()).service_client.check_health(timeout=temporal.RPC_TIMEOUT)
    except (RPCError, RuntimeError):
        missing.append("Temporal")
    return missing
