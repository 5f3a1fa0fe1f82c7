"""A request that is sent again with the same `Idempotency-Key` gets the first reply, and does nothing.

The reply is stored in the transaction of the work, so either both are there or neither is. It may hold a new token, or
a test that is erased later, so it is encrypted with the caller's key, of which only a hash is kept.
"""

import base64
import json
from datetime import timedelta
from typing import NamedTuple

from cryptography.fernet import Fernet

from models.tables.accounts import IdempotentRequest
from models.tables.base import now
from services.core.caller import Caller
from services.core.database import Session, lock, sql
from services.core.errors import Conflict
from services.core.secrets import keyed_hash

KEPT_FOR = timedelta(hours=24)
BATCH = 1000
# A route that commits midway gives up the lock, so its twin may have got here first.
_STORE = """
    INSERT INTO idempotent_requests (id, created_at, request_digest, encrypted_reply)
    VALUES (:id, now(), :digest, :reply) ON CONFLICT DO NOTHING
"""
_PURGE = """
    DELETE FROM idempotent_requests
    WHERE id = ANY(ARRAY(SELECT id FROM idempotent_requests WHERE created_at < :before LIMIT :batch))
"""


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: str


class KeyedRequest:
    """One caller's use of one key on one route. `content_digest` stands for the request's query and body."""

    def __init__(self, caller: Caller, route: str, key: str, content_digest: str) -> None:
        scope = json.dumps([caller.environment_id, caller.token_id, caller.account_id, route, key])
        self._db = caller.db
        self._id = keyed_hash("idempotency keys", scope)
        # The role is part of it, so that a reply is never shown again to someone who has since lost the right to it.
        self._digest = keyed_hash("idempotent requests", json.dumps([scope, caller.role, content_digest]))
        self._cipher = Fernet(base64.urlsafe_b64encode(bytes.fromhex(keyed_hash("idempotent replies", scope))))

    async def earlier_reply(self) -> Reply | None:
        """Waits for a request with the same key that is under way. One that was refused has left nothing."""
        await lock(self._db, f"request {self._id}")
        earlier = await self._db.get(IdempotentRequest, self._id)
        if earlier is None:
            return None
        if earlier.request_digest != self._digest:
            raise Conflict("This key was already used for another request.", "Idempotency-Key")
        return Reply(*json.loads(self._cipher.decrypt(earlier.encrypted_reply)))

    async def store(self, reply: Reply) -> None:
        encrypted = self._cipher.encrypt(json.dumps(reply).encode())
        await sql(self._db, _STORE, id=self._id, digest=self._digest, reply=encrypted)


async def purge_some(db: Session) -> int:
    """Returns how many expired keys it dropped; none once there is nothing left."""
    return (await sql(db, _PURGE, before=now() - KEPT_FOR, batch=BATCH)).rowcount
