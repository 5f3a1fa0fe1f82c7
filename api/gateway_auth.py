"""Who may call the gateway: an agent, with the token of a run's current attempt."""

from typing import Annotated

from fastapi import Depends

from api.auth import Bearer, Database
from services.errors import Unauthenticated
from services.gateway import attempts


async def _attempt(db: Database, bearer: Bearer) -> attempts.Attempt:
    if bearer is None:
        raise Unauthenticated("Send `context.gateway.token` in the header `Authorization: Bearer ...`.")
    return await attempts.authenticate(db, bearer.credentials)


CurrentAttempt = Annotated[attempts.Attempt, Depends(_attempt)]
