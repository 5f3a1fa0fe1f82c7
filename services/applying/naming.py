"""Which stored row a name in an eval file stands for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlmodel import col, select

from models.tables.agents import Agent
from models.tables.datasets import Dataset
from models.tables.evals import Eval, Evaluator
from scoring.values import digest
from services.agent_tests import store
from services.caller import Caller
from services.database import sql
from services.errors import Conflict, Refusal

Row = TypeVar("Row", Dataset, Eval, Evaluator)
_SUFFIX = re.compile(r"@[0-9a-f]{6}$")


async def claim(caller: Caller, table: type[Row], name: str, origin: str) -> tuple[str, Row | None]:
    """The file's own row, locked, if it has one. The name is the plain one unless something else holds that."""
    name = name[:128]
    suffixed = col(table.name).startswith(f"{name[:120]}@", autoescape=True)
    # It may have got its suffix under a former origin.
    for own in (await caller.db.exec(caller.own(table).where(table.origin == origin, suffixed))).all():
        if _SUFFIX.sub("", own.name) == name[:120] != own.name:
            return own.name, await caller.find(table, own.name, locked=True)
    for candidate in (name, f"{name[:120]}@{digest(origin)[:6]}"):
        row = await caller.lookup(table, candidate, locked=True)
        if row is None or row.origin == origin:
            return candidate, row
    raise Conflict(f"Both {name!r} and {candidate!r} are taken; choose another name.", "name")


async def claim_eval(caller: Caller, name: str, origin: str) -> tuple[str, Eval | None]:
    """An eval that comes back to its file has its history again."""
    stored_name, row = await claim(caller, Eval, name, origin)
    if row is None:
        gone = select(Eval).filter_by(environment_id=caller.environment_id, origin=origin, listed=False)
        found = await caller.db.exec(gone.order_by(col(Eval.id).desc()))
        if row := next((each for each in found if each.name == _retired_name(stored_name, each)), None):
            row.name, row.listed = stored_name, True
    return stored_name, row


def _retired_name(name: str, row: Eval) -> str:
    """No name that a user gives can hold a bracket, so this frees the eval's own."""
    return f"{name} (removed {row.id})"


async def retire_evals(caller: Caller, origin: str, *, but: list[str]) -> None:
    """Those that the file made and no longer has. Their experiments stay."""
    query = caller.own(Eval).where(Eval.origin == origin, col(Eval.name).not_in(but))
    for row in (await caller.db.exec(query)).all():
        row.name, row.listed = _retired_name(row.name, row), False


async def adopt(caller: Caller, agent: Agent, origin: str, former: list[str]) -> None:
    """What the file made under a former origin stays its own, unless it has made evals under this one."""
    if not former or (await caller.db.exec(caller.own(Eval).where(Eval.origin == origin))).first():
        return
    tests = await store.find_dataset(caller.db, agent)
    changed = {}
    for table in ("evals", "evaluators", "datasets"):
        query = f"UPDATE {table} SET origin = :new WHERE environment_id = :id AND origin = ANY(:old) RETURNING id"
        changed[table] = list((await sql(caller.db, query, new=origin, id=caller.environment_id, old=former)).scalars())
    query = "UPDATE items SET origin = :new WHERE dataset_id = ANY(CAST(:ids AS bigint[])) AND origin = ANY(:old)"
    await sql(caller.db, query, new=origin, ids=changed["datasets"] + ([tests.id] if tests else []), old=former)


@contextmanager
def within(place: str) -> Iterator[None]:
    """Make a refusal's field a path from the top of the file."""
    try:
        yield
    except Refusal as refusal:
        refusal.field = ".".join(filter(None, (place, refusal.field)))
        raise
