"""Agents, their immutable versions, the places where those can be reached, and the model registry."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, UniqueConstraint
from sqlmodel import Field, SQLModel

from models.enums import DeploymentAction, RelayCallState
from models.tables.base import CatalogEntry, Record, check, json_field, now, one_of, reference


class Agent(CatalogEntry, table=True):
    __tablename__ = "agents"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    # Version numbers. One column each, so two promotions at once cannot leave two versions live.
    live: int | None = None
    previous: int | None = None
    # Null while the draft is a copy of the live version; else see `services.agents.drafts`.
    draft: dict[str, Any] | None = json_field()
    require_passing_tests: bool = False
    requests_per_minute: int | None = None
    # It has sent the spans of our calls by OTLP, so scoring waits for them.
    exports_spans: bool = Field(default=False, sa_column_kwargs={"server_default": "false"})


class AgentVersion(Record, table=True):
    __tablename__ = "agent_versions"
    __table_args__ = (UniqueConstraint("agent_id", "number"), UniqueConstraint("agent_id", "fingerprint"))

    agent_id: int = reference("agents")
    number: int
    fingerprint: str
    image: str | None = None
    target: dict[str, Any] = json_field(dict)
    capabilities: list[dict[str, Any]] = json_field(list)
    config: dict[str, Any] = json_field(dict)
    tools: list[dict[str, Any]] = json_field(list)
    # False once it has gone live; it is retired when it is neither this, live nor previous.
    candidate: bool = True
    created_by: str
    # Of one that was made from a draft or an override: the version whose address and headers it shares.
    shares_address_with: int | None = reference("agent_versions", default=None)


class Endpoint(Record, table=True):
    """One place where some code answers. It can move without making a new version."""

    __tablename__ = "endpoints"
    __table_args__ = (check("ck_endpoints_code", "num_nonnulls(image, code_url) = 1"),)

    # Whose code it runs: an agent's, or a `code` evaluator's.
    agent_id: int | None = reference("agents", index=True, default=None)
    evaluator_id: int | None = reference("evaluators", index=True, default=None)
    # Which code that is: its image or, if it has none, the URL that it was registered with.
    image: str | None = None
    code_url: str | None = None
    # The version that was registered with this address, which tries it first.
    version_id: int | None = Field(default=None, foreign_key="agent_versions.id", sa_type=BigInteger, unique=True)
    url: str
    encrypted_headers: str | None = None
    updated_at: datetime = Field(default_factory=now)
    expires_at: datetime | None = None
    # A branch's address. It serves the experiments that name it and the version that it came with, and nothing else.
    lent: bool = False
    # Only of a host that renews every second: when it last did, and the length and the end of its last freeze.
    renewed_at: datetime | None = None
    stalled_seconds: float | None = None
    stalled_until: datetime | None = None
    # From then on it gets no new calls, and finishes those that it has.
    draining_since: datetime | None = None


class Deployment(Record, table=True):
    """Who made which version live."""

    __tablename__ = "deployments"

    agent_id: int = reference("agents", index=True)
    version: int
    replaced: int | None = None
    action: DeploymentAction = one_of(DeploymentAction)
    by: str


class ToolHeaders(SQLModel, table=True):
    """A tool's headers, kept by its name and URL together, so that moving a tool never sends its key elsewhere."""

    __tablename__ = "tool_headers"

    agent_id: int = reference("agents", primary_key=True)
    # A digest of the tool's name and URL.
    tool: str = Field(primary_key=True)
    encrypted: str | None = None


class Relay(SQLModel, table=True):
    """An endpoint whose host connects to us over a WebSocket. The row outlasts each of those connections."""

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
    """One call of an agent through a relay, kept only until the worker that made it has the reply."""

    __tablename__ = "relay_calls"

    id: str = Field(primary_key=True)
    # No foreign key: the worker must still learn what became of a call whose relay is gone.
    endpoint_id: int = Field(sa_type=BigInteger, index=True)
    # From `queued` to `sent` to `answered`. If the host is away, the first ends `withdrawn` and the second `lost`.
    state: RelayCallState = one_of(RelayCallState)
    encrypted_request: str
    encrypted_reply: str | None = None
    # Seconds that a sent call waits for its host to come back.
    grace: float
    deadline: datetime


class RelayReceipt(SQLModel, table=True):
    """A gateway request that must not take effect twice, kept until its host has the answer."""

    __tablename__ = "relay_receipts"

    endpoint_id: int = reference("endpoints", primary_key=True, ondelete="CASCADE")
    id: str = Field(primary_key=True)
    encrypted_answer: str | None = None


class Model(CatalogEntry, table=True):
    __tablename__ = "models"
    __table_args__ = (UniqueConstraint("environment_id", "name"),)

    model: str
    api_base: str | None = None
    encrypted_credentials: str | None = None
    input_price: float | None = None
    cached_input_price: float | None = None
    output_price: float | None = None
    requests_per_minute: int | None = None
