"""A relay as an endpoint: who may open one, and whether it is connected."""

import secrets
import socket
from dataclasses import dataclass

from models.shapes.agents import NewEndpoint
from models.shapes.relays import Hello, RelayAdvice
from models.tables.access import Token
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.evals import Evaluator
from models.tables.relays import Relay
from services import access, endpoints
from services.caller import Caller
from services.database import Session, sql
from services.errors import Conflict, Forbidden, NotFound, Unauthenticated
from services.relay import signals

# If its API process dies, a relay counts as connected for this long.
CONNECTED_SECONDS = 10
# A host that comes back within this time, such as a laptop that slept, has the same endpoint.
REMEMBERED_SECONDS = 7 * 86_400


@dataclass(frozen=True)
class Connection:
    endpoint_id: int
    id: str


def advice(caller: Caller, hostname: str) -> RelayAdvice:
    admin = caller.role == "admin"
    return RelayAdvice(needed=not admin or hostname != socket.gethostname(), may_share=admin)


async def admit(db: Session, token: str) -> Caller:
    caller = await access.authenticate(db, token)
    if caller.role not in ("member", "admin"):
        raise Forbidden(f"Hosting an agent needs the role member or admin; yours is {caller.role}.")
    return caller


async def connect(db: Session, token: str, hello: Hello) -> Connection:
    caller = await admit(db, token)
    if hello.shared and caller.role != "admin":
        raise Forbidden("Only an admin's relay may answer production and other people's experiments.", "shared")
    owner = await (
        caller.find(Agent, hello.name, locked=True)
        if hello.kind == "agent"
        else caller.find(Evaluator, hello.name, locked=True)
    )
    token_id = (await db.get_one(Token, caller.token_id)).id
    # With the token in its name, no other token can take a relay over, even knowing its key.
    where = NewEndpoint.model_construct(image=hello.image, url=f"relay:{token_id}:{hello.key}", ttl=REMEMBERED_SECONDS)
    endpoint = await endpoints.announce(caller, owner, where)
    connection = Connection(endpoint.id, secrets.token_hex(16))
    settings = hello.model_dump(include={"shared", "gateway_url"})
    settings.update(connection=connection.id, connected_until=now())
    await db.merge(Relay(endpoint_id=endpoint.id, token_id=token_id, **settings))
    await db.flush()
    await renew(db, connection)
    return connection


async def check(db: Session, connection: Connection) -> None:
    """Refuses a connection that may carry nothing more."""
    query = """
        SELECT connection, revoked_at FROM relays JOIN tokens ON tokens.id = token_id WHERE endpoint_id = :endpoint
    """
    found = (await sql(db, query, endpoint=connection.endpoint_id)).first()
    if found is None:
        raise NotFound("This relay's endpoint was withdrawn.")
    if found.connection != connection.id:
        raise Conflict("This relay has a newer connection.")
    if found.revoked_at is not None:
        raise Unauthenticated("This token was revoked.")


async def renew(db: Session, connection: Connection) -> None:
    query = "UPDATE endpoints SET expires_at = now() + make_interval(secs => :seconds) WHERE id = :endpoint"
    await sql(db, query, endpoint=connection.endpoint_id, seconds=REMEMBERED_SECONDS)
    await _connected_for(db, connection, CONNECTED_SECONDS)


async def disconnect(db: Session, connection: Connection) -> None:
    await _connected_for(db, connection, 0)
    await signals.send(db, signals.REPLIES)


async def remove(db: Session, connection: Connection) -> None:
    """For a host that will not be back."""
    await sql(db, "DELETE FROM endpoints WHERE id = :endpoint", endpoint=connection.endpoint_id)


async def _connected_for(db: Session, connection: Connection, seconds: float) -> None:
    query = """
        UPDATE relays SET connected_until = now() + make_interval(secs => :seconds)
        WHERE endpoint_id = :endpoint AND connection = :id
    """
    await sql(db, query, endpoint=connection.endpoint_id, id=connection.id, seconds=seconds)


async def sweep(db: Session) -> None:
    """Removes what a dead worker, a vanished host or a branch left behind."""
    await sql(db, "DELETE FROM relay_calls WHERE deadline < now() - interval '10 minutes'")
    await sql(db, "DELETE FROM endpoints WHERE expires_at < now()")
