"""Whether an experiment could run now."""

from temporalio.service import RPCError

from services import presence, temporal
from services.database import OUTAGES, transaction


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
