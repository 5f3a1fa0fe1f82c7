"""What an eval file owns: the stored row that each of its names stands for."""

from collections.abc import Iterable
from typing import TypeVar

from sqlmodel import col, select, update

from models.schemas.eval_files import EvalFile
from models.tables.agents import Agent
from models.tables.base import without_suffix
from models.tables.datasets import Dataset
from models.tables.evals import Eval, Evaluator
from scoring.values import digest
from services.core.caller import Caller
from services.core.database import Session, lock, sql
from services.core.errors import Conflict

Row = TypeVar("Row", Dataset, Eval, Evaluator)


async def lock_eval_files(db: Session, environment_id: int) -> None:
    """Taken both to apply a file and to purge snapshots, so that nothing is purged while a file is about to use it."""
    await lock(db, f"apply {environment_id}")


async def origins_of(caller: Caller, file: EvalFile) -> list[str]:
    """The origins whose rows are the file's: its own first, and its former ones until it has made evals under that."""
    has_moved = (await caller.db.exec(caller.own(Eval).where(Eval.origin == file.origin))).first()
    return [file.origin] if has_moved else [file.origin, *file.former_origins]


async def claim(caller: Caller, table: type[Row], name: str, origins: list[str]) -> tuple[str, Row | None]:
    """The name that the file's row has or will get, and that row, locked. It has a suffix if the plain one is taken."""
    name = name[:128]
    if own := _called(name, await caller.db.exec(caller.own(table).where(col(table.origin).in_(origins)))):
        row = await caller.find(table, own.name, locked=True)
        return row.name, row
    for candidate in (name, f"{name[:120]}@{digest(origins[0])[:6]}"):
        if await caller.holder(table, candidate) is None:
            return candidate, None
    raise Conflict(f"Both {name!r} and {candidate!r} are taken; choose another name.", "name")


def _called(name: str, rows: Iterable[Row]) -> Row | None:
    """The row that has this name, with or without a suffix; failing that, the newest that had it."""

    def is_it(stored: str) -> bool:
        return stored == name or without_suffix(stored) == name[:120] != stored

    found = [row for row in rows if any(map(is_it, row.names))]
    return max(found, key=lambda row: (is_it(row.name), row.id), default=None)


async def claim_eval(caller: Caller, name: str, origins: list[str]) -> tuple[str, Eval | None]:
    """`claim`, which also finds an eval that was dropped or deleted, so that it has its history again."""
    claimed, row = await claim(caller, Eval, name, origins)
    dropped = select(Eval).filter_by(environment_id=caller.environment_id, deleted=True)
    return claimed, row or _called(name[:128], await caller.db.exec(dropped.where(col(Eval.origin).in_(origins))))


async def retire_evals(caller: Caller, origin: str, *, but: list[str]) -> None:
    """Delete the evals that the file made and no longer has. Their experiments stay."""
    query = caller.own(Eval).where(Eval.origin == origin, col(Eval.name).not_in(but))
    for row in (await caller.db.exec(query)).all():
        row.mark_deleted()


async def name_project(caller: Caller, origin: str, project: str | None) -> None:
    for table in (Dataset, Eval, Evaluator) if project else ():
        own = update(table).filter_by(environment_id=caller.environment_id, origin=origin)
        await caller.db.exec(own.where(col(table.project).is_distinct_from(project)).values(project=project))


async def adopt(caller: Caller, agent: Agent, origins: list[str]) -> None:
    """Give the file's own origin to all that it made under the others."""
    origin, *former = origins
    if not former:
        return
    moved = "SET origin = :new WHERE origin = ANY(:old)"
    values = {"new": origin, "old": former, "id": caller.environment_id}
    for table in ("evals", "evaluators"):
        await sql(caller.db, f"UPDATE {table} {moved} AND environment_id = :id", **values)
    query = f"UPDATE datasets {moved} AND environment_id = :id AND purpose = 'user' RETURNING id"
    ids = list((await sql(caller.db, query, **values)).scalars())
    ids += await caller.db.exec(select(Dataset.id).filter_by(agent_id=agent.id))
    await sql(caller.db, f"UPDATE items {moved} AND dataset_id = ANY(CAST(:ids AS bigint[]))", **values, ids=ids)
