"""Where a version's code can be reached."""

from dataclasses import dataclass, field
from datetime import timedelta

from sqlmodel import col, delete, or_, select

from models.shapes.agents import NewEndpoint
from models.tables.agents import Agent, AgentVersion, Endpoint
from models.tables.base import now
from services.caller import Caller, save
from services.database import Session
from services.secrets import seal, unseal


@dataclass(frozen=True)
class Address:
    url: str
    headers: dict[str, str] = field(repr=False)


def _image_code(image: str) -> str:
    return f"image {image}"


def _code_of(version: AgentVersion) -> str:
    return _image_code(version.image) if version.image else f"url {version.target['url']}"


async def set_address(db: Session, version: AgentVersion, url: str, headers: dict[str, str]) -> None:
    """Give a version its lasting address, in place of the one it had."""
    endpoint = (await db.exec(select(Endpoint).where(Endpoint.version_id == version.id))).first()
    endpoint = endpoint or Endpoint(agent_id=version.agent_id, code=_code_of(version), version_id=version.id, url=url)
    endpoint.url, endpoint.sealed_headers, endpoint.updated_at = url, seal(headers), now()
    await save(db, endpoint)


async def own_address(db: Session, version: AgentVersion) -> Address | None:
    endpoint = (await db.exec(select(Endpoint).where(Endpoint.version_id == version.id))).first()
    return Address(endpoint.url, unseal(endpoint.sealed_headers)) if endpoint else None


async def announce(caller: Caller, agent: Agent, request: NewEndpoint) -> Endpoint:
    """Add or renew an address that lasts only while its host keeps saying so."""
    code = _image_code(request.image)
    of_agent = col(Endpoint.agent_id) == agent.id
    same = select(Endpoint).where(of_agent, Endpoint.code == code, Endpoint.url == request.url)
    endpoint = (await caller.db.exec(same.where(col(Endpoint.version_id).is_(None)))).first()
    endpoint = endpoint or Endpoint(agent_id=agent.id, code=code, url=request.url)
    endpoint.sealed_headers, endpoint.expires_at = seal(request.headers), now() + timedelta(seconds=request.ttl)
    await save(caller.db, endpoint)
    await caller.db.exec(delete(Endpoint).where(of_agent, col(Endpoint.expires_at) < now()))
    return endpoint


async def withdraw(caller: Caller, agent: Agent, endpoint_id: int) -> None:
    await caller.db.exec(delete(Endpoint).where(col(Endpoint.agent_id) == agent.id, col(Endpoint.id) == endpoint_id))


async def addresses_of(db: Session, version: AgentVersion, preferred: int | None = None) -> list[Address]:
    """Every place that runs the version's code: the preferred one, the version's own, then the newest."""
    alive = or_(col(Endpoint.expires_at).is_(None), col(Endpoint.expires_at) > now())
    query = select(Endpoint).where(Endpoint.agent_id == version.agent_id, Endpoint.code == _code_of(version), alive)
    found = sorted(
        await db.exec(query),
        key=lambda endpoint: (endpoint.id == preferred, endpoint.version_id == version.id, endpoint.updated_at),
        reverse=True,
    )
    return [Address(endpoint.url, unseal(endpoint.sealed_headers)) for endpoint in found]
