"""The little that a branch's file leaves behind. None of it is anything that the main branch reads."""

import zlib
from dataclasses import dataclass, field
from typing import Any

from models.shapes.agents import VersionSpec, given_headers
from models.tables.agents import Agent, AgentVersion
from models.tables.evals import Evaluator
from services import endpoints, items, prompt_targets, versions
from services.agent_tests import store
from services.applying.plans import EvalPlan
from services.caller import Caller, save
from services.database import Session
from services.endpoints import Address
from services.items import StoredItem

# Far above the ids that an agent's own tests will ever have.
_FIRST_OWN_ID = 2**30


async def keep_version(
    caller: Caller, agent: Agent, columns: dict[str, Any], spec: VersionSpec
) -> tuple[AgentVersion, int | None]:
    """The version, and the endpoint to try first. A version that exists keeps its status, address and headers."""
    db = caller.db
    known = await versions.with_fingerprint(db, agent, columns["fingerprint"])
    version = known or await save(db, AgentVersion(**columns))
    await prompt_targets.store_headers(db, agent.id, spec.tools, replace=False)
    if spec.target.kind != "http" or spec.target.url is None:
        return version, None
    headers = await endpoints.headers_for(db, version, spec.target.url, given_headers(spec.target))
    address = Address(spec.target.url, headers)
    if known is None:
        await endpoints.set_address(db, version, address.url, address.headers, lent=True)
    if address == await endpoints.own_address(db, version):
        return version, None
    return version, (await endpoints.lend_address(db, agent, address, version)).id


async def keep_addresses(db: Session, agent: Agent, addresses: list[Address]) -> None:
    for address in addresses:
        await endpoints.lend_address(db, agent, address)


async def unnumber_evaluators(caller: Caller, plans: list[EvalPlan]) -> None:
    """An evaluator that the branch added or changed has version 0, since the main branch will use the next number."""
    for pinned in (each for plan in plans for each in plan.evaluators):
        stored = await caller.lookup(Evaluator, pinned["name"])
        if stored is None or stored.version != pinned["version"]:
            pinned["version"] = 0


@dataclass
class BranchTests:
    rows: list[StoredItem] = field(default_factory=list)
    own_names: dict[str, str] = field(default_factory=dict)


async def read_tests(db: Session, agent: Agent, ids: dict[int, str], last_shared_id: int) -> BranchTests:
    """A test that the main branch has keeps its id, and a new one gets an id from its name. Runs pair by id."""
    tests = BranchTests()
    stored = await items.items_by_id(db, await store.own_dataset(db, agent), ids) if ids else {}
    for test_id, name in ids.items():
        row = stored[test_id]
        if test_id > last_shared_id:
            row = row._replace(id=_FIRST_OWN_ID + zlib.crc32(name.encode(errors="replace")) // 4)
            while str(row.id) in tests.own_names:
                row = row._replace(id=row.id + 1)
            tests.own_names[str(row.id)] = name
        tests.rows.append(row)
    return tests
