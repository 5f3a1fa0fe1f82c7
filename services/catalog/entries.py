"""Renaming, archiving and deleting a catalog entry. None of them changes a past result or a fingerprint."""

from typing import TypeVar

from sqlmodel import select

from models.tables.agents import Agent, Model
from models.tables.base import CatalogEntry
from models.tables.datasets import Dataset
from models.tables.evals import Eval, Evaluator
from services.agents import endpoints
from services.alerts import alerts
from services.catalog.dependents import dependents_of, open_snapshots
from services.core.caller import Caller, require_present
from services.core.database import Session, sql
from services.core.errors import Conflict, Forbidden
from services.datasets import items
from services.eval_files.ownership import lock_eval_files

Entry = TypeVar("Entry", bound=CatalogEntry)
MOST_NAMED = 5

_UNUSED_ITEMS = """
    DELETE FROM items WHERE dataset_id = :id AND NOT EXISTS (
        SELECT FROM (SELECT DISTINCT dataset_revision AS revision FROM experiments WHERE dataset_id = :id) run
        WHERE added_in <= revision AND revision < removed_in
    )
"""
_UNUSED_VERSIONS = """
    DELETE FROM dataset_versions
    WHERE dataset_id = :id AND revision NOT IN (SELECT dataset_revision FROM experiments WHERE dataset_id = :id)
"""


def needs_admin(entry: CatalogEntry) -> bool:
    """Whether production may depend on it."""
    return isinstance(entry, Model) or (isinstance(entry, Agent) and entry.live is not None)


async def to_change(caller: Caller, table: type[Entry], name: str) -> Entry:
    """The entry, locked, if the caller may change it."""
    # An eval file that is being applied has looked its names up already.
    await lock_eval_files(caller.db, caller.environment_id)
    entry = await caller.find(table, name, locked=True)
    require_present(entry)
    if needs_admin(entry) and caller.role != "admin":
        raise Forbidden(f"{entry.name!r} has a live version, so only an admin may do this. Ask one.")
    return entry


async def rename(caller: Caller, table: type[Entry], name: str, new_name: str) -> Entry:
    entry = await to_change(caller, table, name)
    await caller.reserve(table, new_name, entry)
    old_name = entry.name
    entry.rename(new_name)
    if isinstance(entry, Evaluator):
        evals = select(Eval).filter_by(environment_id=caller.environment_id).with_for_update(key_share=True)
        for row in await caller.db.exec(evals):
            if old_name in row.evaluators:
                row.evaluators = [new_name if each == old_name else each for each in row.evaluators]
    return entry


async def set_archived(caller: Caller, table: type[Entry], name: str, archived: bool) -> Entry:
    """An archived entry is left out of lists and choices, and its schedules rest. All else goes on working."""
    entry = await to_change(caller, table, name)
    entry.archived = archived
    return entry


async def delete(caller: Caller, table: type[Entry], name: str) -> None:
    """Refused while anything depends on it, so that no eval or test is left to check less than it did."""
    entry = await to_change(caller, table, name)
    if users := (await dependents_of(caller, entry)).in_use_by:
        said = " ".join(list(dict.fromkeys(each.message for each in users))[:MOST_NAMED])
        raise Conflict(f"{entry.name!r} is in use, so nothing was deleted. {said} Or archive it.", in_use_by=users)
    for snapshot in await open_snapshots(caller, entry):
        snapshot.close()
    await _erase(caller.db, entry)
    entry.mark_deleted()


async def _erase(db: Session, entry: CatalogEntry) -> None:
    """Its secrets, and the content that no result needs."""
    if isinstance(entry, Agent | Evaluator):
        await endpoints.withdraw_all(db, entry)
    if isinstance(entry, Agent):
        entry.draft = None
        for alert in await alerts.of_agent(db, entry):
            await alerts.delete(db, alert)
        for table in ("tool_headers", "memory"):
            await sql(db, f"DELETE FROM {table} WHERE agent_id = :id", id=entry.id)
    if isinstance(entry, Model):
        entry.encrypted_credentials = None
    if isinstance(entry, Dataset):
        await items.remove_all(db, entry)
        for statement in (_UNUSED_ITEMS, _UNUSED_VERSIONS):
            await sql(db, statement, id=entry.id)
        for table in ("collect_rules", "collected_runs", "generations", "source_documents"):
            await sql(db, f"DELETE FROM {table} WHERE dataset_id = :id", id=entry.id)
