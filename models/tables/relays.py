"""Hosts that connect outward, and the messages on their way to and from them."""

from datetime import datetime

from sqlalchemy import BigInteger
from sqlmodel import Field, SQLModel

from models.tables.base import reference


class Relay(SQLModel, table=True):
    """What makes an endpoint a relay. It outlasts each of its host's connections."""

    __tablename__ = "relays"

    endpoint_id: int = reference("endpoints", primary_key=True, ondelete="CASCADE")
    token_id: int = reference("tokens")
    # Unless shared, it gets only the calls of experiments that name it.
    shared: bool
    gateway_url: str
    # The newest connection; an older one that is still open somewhere may deliver nothing more.
    connection: str
    connected_until: datetime


class RelayCall(SQLModel, table=True):
    """One call of an agent, kept only until the worker that made it has the reply."""

    __tablename__ = "relay_calls"

    id: str = Field(primary_key=True)
    # No foreign key: the worker must still learn what became of a call whose relay is gone.
    endpoint_id: int = Field(sa_type=BigInteger, index=True)
    # From `queued` to `sent` to `answered`. If the host is away, the first ends `withdrawn` and the second `lost`.
    state: str
    sealed_request: str
    sealed_reply: str | None = None
    # Seconds that a sent call waits for its host to come back.
    grace: float
    deadline: datetime


class RelayReceipt(SQLModel, table=True):
    """A gateway request that must not take effect twice, kept until its host has the answer."""

    __tablename__ = "relay_receipts"

    endpoint_id: int = reference("endpoints", primary_key=True, ondelete="CASCADE")
    id: str = Field(primary_key=True)
    sealed_answer: str | None = None
