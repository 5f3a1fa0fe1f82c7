"""Where a version's code, an evaluator's or a world's can be reached."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, false, true
from sqlmodel import col, delete, or_, select
from sqlmodel.sql.expression import Select

from models.schemas.agents import NewEndpoint
from models.schemas.targets import given_headers
from models.tables.agents import Agent, AgentVersion, Endpoint, Relay
from models.tables.base import now
from models.tables.evals import Evaluator
from models.tables.experiments import Experiment
from scoring.evaluators.base import UserCode
from services.core.caller import Caller, save
from services.core.database import Session, commit, sql
from services.core.errors import NotFound
from services.core.secrets import decrypt, encrypt
from services.core.waiting import Watch

# Each call's worker enforces its time-out. This is past the longest, for one whose worker died and was not replaced.
_LONGEST_CALL = "65 minutes"


@dataclass(frozen=True)
class Address:
    url: str
    headers: dict[str, str] = field(repr=False)
    # Of a relay: the endpoint to post calls to, and where its agent finds the gateway.
    relay: int | None = None
    gateway_url: str = ""
    # And, for one call, what its host is to put in place of the placeholders in its own URL and headers.
    values: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    # The endpoint, if one of our commands hosts the code there and keeps renewing it.
    host: int | None = None


class Renewal(NamedTuple):
    """A host's last renewal, and its last freeze. Ages are in seconds, by the database's clock."""

    at: datetime
    age: float
    stalled: float
    since_stall: float | None


class Code(NamedTuple):
    """Which code an endpoint runs, as its two columns."""

    image: str | None = None
    code_url: str | None = None

    @classmethod
    def of(cls, version: AgentVersion) -> "Code":
        return cls(image=version.image) if version.image else cls(code_url=version.target["url"])

    def condition(self) -> ColumnElement[bool]:
        return (col(Endpoint.image) == self.image) & (col(Endpoint.code_url) == self.code_url)


def _owner_column(owner: Agent | Evaluator) -> str:
    return "agent_id" if isinstance(owner, Agent) else "evaluator_id"


def _owned_by(owner: Agent | Evaluator) -> ColumnElement[bool]:
    return col(getattr(Endpoint, _owner_column(owner))) == owner.id


def _alive() -> ColumnElement[bool]:
    return or_(col(Endpoint.expires_at).is_(None), col(Endpoint.expires_at) > now())


async def set_address(
    db: Session, version: AgentVersion, url: str, headers: dict[str, str] | None, *, lent: bool = False
) -> None:
    """Give a version its lasting address, in place of the one it had. For `headers`, see `headers_for`."""
    encrypted = encrypt(await headers_for(db, version, url, headers))
    endpoint = await _endpoint_of(db, version.id)
    endpoint = endpoint or Endpoint(
        agent_id=version.agent_id, version_id=version.id, url=url, **Code.of(version)._asdict()
    )
    endpoint.url, endpoint.encrypted_headers, endpoint.updated_at = url, encrypted, now()
    endpoint.lent = lent
    await save(db, endpoint)


async def headers_for(db: Session, version: AgentVersion, url: str, given: dict[str, str] | None) -> dict[str, str]:
    """Those given, or else those stored for this very URL: the version's own, the live version's, or the newest."""
    if given is not None:
        return given
    return await _stored_headers(db, await db.get_one(Agent, version.agent_id), url, version)


async def _stored_headers(
    db: Session, owner: Agent | Evaluator, url: str, version: AgentVersion | None = None
) -> dict[str, str]:
    query = select(Endpoint).where(_owned_by(owner), Endpoint.url == url, ~col(Endpoint.lent))
    stored = (await db.exec(query.order_by(col(Endpoint.updated_at).desc()))).all()
    by_version = {endpoint.version_id: endpoint for endpoint in stored if endpoint.version_id is not None}
    nearest = [version] if version else []
    if isinstance(owner, Agent):
        nearest += await db.exec(select(AgentVersion).filter_by(agent_id=owner.id, number=owner.live))
    holders = [holder for each in nearest for holder in (each.id, each.shares_address_with)]
    found = [by_version[holder] for holder in holders if holder in by_version] or stored
    return decrypt(found[0].encrypted_headers) if found else {}


async def _endpoint_of(db: Session, version_id: int) -> Endpoint | None:
    return (await db.exec(select(Endpoint).where(Endpoint.version_id == version_id))).first()


async def own_address(db: Session, version: AgentVersion) -> Address | None:
    endpoint = await _endpoint_of(db, version.id)
    return _address(endpoint, None) if endpoint else None


async def lasting_endpoint(db: Session, version: AgentVersion) -> Endpoint | None:
    """The version's own or, without one, that of the version which it was made from."""
    endpoint = await _endpoint_of(db, version.id)
    if endpoint is None and version.shares_address_with is not None:
        endpoint = await _endpoint_of(db, version.shares_address_with)
    return endpoint if endpoint and Code(endpoint.image, endpoint.code_url) == Code.of(version) else None


async def lend_address(db: Session, agent: Agent, address: Address, version: AgentVersion | None = None) -> Endpoint:
    """A branch's address, for a day: one more for a version's code or, without a version, an evaluator's."""
    code = Code.of(version) if version else Code(code_url=address.url)
    endpoint = Endpoint(agent_id=agent.id, url=address.url, **code._asdict())
    endpoint.encrypted_headers, endpoint.expires_at = encrypt(address.headers), now() + timedelta(days=1)
    endpoint.lent = True
    return await save(db, endpoint)


async def announce(caller: Caller, owner: Agent | Evaluator, request: NewEndpoint) -> Endpoint:
    """Add or renew an address that lasts only while its host keeps saying so."""
    same = select(Endpoint).where(_owned_by(owner), Endpoint.image == request.image, Endpoint.url == request.url)
    endpoint = (await caller.db.exec(same.where(col(Endpoint.version_id).is_(None)))).first()
    if (headers := given_headers(request)) is None:
        headers = (
            decrypt(endpoint.encrypted_headers) if endpoint else await _stored_headers(caller.db, owner, request.url)
        )
    endpoint = endpoint or Endpoint(image=request.image, url=request.url)
    setattr(endpoint, _owner_column(owner), owner.id)
    if endpoint.draining_since and decrypt(endpoint.encrypted_headers) != headers:
        endpoint.draining_since = None  # Another host has taken the address over.
    endpoint.encrypted_headers, endpoint.expires_at = encrypt(headers), now() + timedelta(seconds=request.ttl)
    await save(caller.db, endpoint)
    if request.stalled is not None:
        stall = ", stalled_seconds = :stalled, stalled_until = now()" if request.stalled else ""
        query = f"UPDATE endpoints SET renewed_at = now(){stall} WHERE id = :id"
        await sql(caller.db, query, id=endpoint.id, stalled=request.stalled)
    await caller.db.exec(delete(Endpoint).where(_owned_by(owner), col(Endpoint.expires_at) < now()))
    return endpoint


async def last_renewal(db: Session, endpoint_id: int) -> Renewal | None:
    """None once the endpoint has been withdrawn."""
    query = """
        SELECT renewed_at, date_part('epoch', now() - renewed_at),
            coalesce(stalled_seconds, 0), date_part('epoch', now() - stalled_until)
        FROM endpoints WHERE id = :id
    """
    row = (await sql(db, query, id=endpoint_id)).first()
    return Renewal._make(row) if row else None


async def drain(caller: Caller, agent: Agent, endpoint_id: int, seconds: float) -> int:
    """Send an endpoint no more calls. Returns how many of production's it may still have, after at most `seconds`."""
    query = """
        UPDATE endpoints SET draining_since = coalesce(draining_since, now())
        WHERE id = :id AND agent_id = :agent AND expires_at IS NOT NULL RETURNING draining_since, image
    """
    found = (await sql(caller.db, query, id=endpoint_id, agent=agent.id)).first()
    if found is None:
        raise NotFound(f"The agent {agent.name!r} has no announced endpoint {endpoint_id}.")
    # First of all, so that a call which this count misses can no longer find the endpoint.
    await commit(caller.db)
    host = (found.draining_since, agent.id, found.image)
    await _DRAINING.wait(caller.db, host, seconds)
    return await production_calls_in_flight(caller.db, *host)


async def _with_calls(db: Session, hosts: list[tuple[datetime, int, str]]) -> list[tuple[datetime, int, str]]:
    return [host for host in hosts if await production_calls_in_flight(db, *host)]


_DRAINING = Watch(_with_calls)


async def withdraw(caller: Caller, owner: Agent | Evaluator, endpoint_id: int) -> None:
    await caller.db.exec(delete(Endpoint).where(_owned_by(owner), col(Endpoint.id) == endpoint_id))


async def withdraw_all(db: Session, owner: Agent | Evaluator) -> None:
    await db.exec(delete(Endpoint).where(_owned_by(owner)))


async def addresses_of(db: Session, version: AgentVersion, experiment: Experiment | None = None) -> list[Address]:
    """Every place that runs the version's code: the preferred one, its own, the one that it shares, then the newest."""
    preferred = experiment.endpoint_id if experiment else None
    query = _offered(Code.of(version), col(Endpoint.id) == preferred, experiment)
    query = query.where(Endpoint.agent_id == version.agent_id)
    query = query.where(or_(~col(Endpoint.lent), col(Endpoint.id) == preferred, Endpoint.version_id == version.id))
    shared = version.shares_address_with or version.id

    def rank(endpoint: Endpoint) -> tuple[bool, bool, bool, datetime]:
        holder = endpoint.version_id
        return endpoint.id == preferred, holder == version.id, holder == shared, endpoint.updated_at

    found = sorted(await db.exec(query), key=lambda row: rank(row[0]), reverse=True)
    return [_address(endpoint, relay) for endpoint, relay in found]


def _offered(code: Code, asked_for: ColumnElement[bool], experiment: Experiment | None) -> Select[Endpoint, Relay]:
    """An image is only its host's word, so a relay that is not shared answers nobody who did not ask for it."""
    allowed = or_(col(Relay.endpoint_id).is_(None), col(Relay.shared), asked_for)
    takes_calls = _alive() & col(Endpoint.draining_since).is_(None)
    return (
        select(Endpoint, Relay).outerjoin(Relay).where(code.condition(), takes_calls, allowed, _own(code, experiment))
    )


def _own(code: Code, experiment: Experiment | None) -> ColumnElement[bool]:
    """An image leaves out a process's variables and libraries, so another host of it may well answer otherwise."""
    hosts = (experiment.hosts or {}).get(code.image) if experiment and code.image else None
    if hosts is None:
        return true()
    urls, relays = [host for host in hosts if isinstance(host, str)], [host for host in hosts if isinstance(host, int)]
    return col(Endpoint.url).in_(urls) | col(Endpoint.id).in_(relays)


def _address(endpoint: Endpoint, relay: Relay | None) -> Address:
    if relay is None:
        return Address(
            endpoint.url, decrypt(endpoint.encrypted_headers), host=endpoint.id if endpoint.renewed_at else None
        )
    return Address(endpoint.url, {}, endpoint.id, relay.gateway_url)


async def set_evaluator_address(db: Session, evaluator: Evaluator, url: str, headers: dict[str, str]) -> None:
    """Headers are kept by URL, so an experiment that pinned an older URL never sends it a newer one's."""
    await db.exec(delete(Endpoint).where(_owned_by(evaluator), col(Endpoint.code_url) == url))
    await save(db, Endpoint(evaluator_id=evaluator.id, code_url=url, url=url, encrypted_headers=encrypt(headers)))


async def evaluator_urls(db: Session, environment_id: int, names: list[str]) -> list[Address]:
    """Where those of these evaluators that have a URL are called now."""
    query = select(Endpoint, Evaluator).join(Evaluator).where(Evaluator.environment_id == environment_id)
    found = await db.exec(query.where(Evaluator.answers_to(names)))
    return [_address(endpoint, None) for endpoint, of in found if endpoint.code_url == of.config.get("url", "")]


async def evaluator_addresses(
    db: Session, pinned: UserCode, environment_id: int, experiment: Experiment | None = None
) -> list[Address]:
    """Its URL or, without one, every place that hosts its image, the newest first. A relay serves its own token."""
    code = Code(code_url=pinned.url) if pinned.url else Code(image=pinned.image)
    stored = select(Evaluator.id).where(
        Evaluator.environment_id == environment_id, Evaluator.answers_to([pinned.evaluator])
    )
    owners = [col(Endpoint.evaluator_id).in_(stored)]
    # A branch keeps its evaluators' addresses with its agent.
    on_branch = [col(Endpoint.agent_id) == experiment.agent_id] if experiment and experiment.branch else []
    query = _offered(code, _own_relays(experiment), experiment).where(or_(*owners, *on_branch))
    found = await db.exec(query.order_by(col(Endpoint.agent_id).is_(None), col(Endpoint.id).desc()))
    return [_address(endpoint, relay) for endpoint, relay in found]


async def world_addresses(db: Session, image: str, experiment: Experiment) -> list[Address]:
    """Every place that hosts a world's code, the newest first. They are kept with the agent."""
    query = _offered(Code(image=image), _own_relays(experiment), experiment)
    found = await db.exec(query.where(Endpoint.agent_id == experiment.agent_id).order_by(col(Endpoint.id).desc()))
    return [_address(endpoint, relay) for endpoint, relay in found]


def _own_relays(experiment: Experiment | None) -> ColumnElement[bool]:
    return col(Relay.token_id) == experiment.token_id if experiment else false()


async def production_calls_in_flight(
    db: Session, sent_by: datetime, agent_id: int | None = None, image: str | None = None
) -> int:
    """How many that were sent by then have not ended; with `agent_id`, only those to that `image` of the agent's.

    Later calls are left out, so that a busy installation cannot keep one of its processes for ever.
    """
    query = f"""
        SELECT count(*) FROM invocations JOIN agent_versions version ON version.id = version_id
        WHERE calling AND called_at BETWEEN now() - interval '{_LONGEST_CALL}' AND :sent_by + interval '1 second'
            AND (CAST(:agent AS bigint) IS NULL OR (version.agent_id = :agent AND version.image = :image))
            AND EXISTS (SELECT FROM workers WHERE expires_at > now())
    """
    return int((await sql(db, query, sent_by=sent_by, agent=agent_id, image=image)).scalar_one())
