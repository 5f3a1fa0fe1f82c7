"""What an eval file owns: the stored row that each of its names stands for, and the items that came from it."""

import asyncio
import base64
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any, TypeVar

from sqlmodel import col, select, update

from models.schemas.datasets import ItemContent
from models.schemas.eval_files import DatasetFile, EvalFile
from models.tables.agents import Agent
from models.tables.base import without_suffix
from models.tables.datasets import Dataset
from models.tables.evals import Eval, Evaluator
from scoring.values import digest
from services.core.caller import Caller
from services.core.database import Session, lock, sql
from services.core.errors import Conflict, DomainError, Invalid
from services.datasets import items
from services.datasets.importing import formats, questions
from services.datasets.importing.columns import is_question
from services.datasets.importing.problems import listed
from services.datasets.importing.reader import read_items
from services.datasets.items import StoredItem

Row = TypeVar("Row", Dataset, Eval, Evaluator)
Encoded = tuple[str | None, ...]
# From the surest sign that two rows are one item to the weakest: all of it, its id, its input.
_SIGNS: list[Callable[[Encoded], Hashable]] = [lambda row: row, lambda row: row[0], lambda row: row[1]]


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


@dataclass
class FileCases:
    """The items in one of an eval file's dataset files, and what its reader wants the user to know."""

    filename: str
    item_schema: Any
    items: list[ItemContent]
    notes: list[str]


@contextmanager
def _in_file(filename: str) -> Iterator[None]:
    try:
        yield
    except DomainError as error:
        raise type(error)(f"{filename}: {error}", "dataset") from None


async def read_cases(file: DatasetFile, item_schema: Any, agent_inputs: list[str]) -> FileCases:
    """Nobody is there to ask, so a guess that a person should check is refused."""
    with _in_file(file.filename):
        return FileCases(file.filename, item_schema, *await asyncio.to_thread(_read, file, item_schema, agent_inputs))


async def apply_cases(db: Session, dataset: Dataset, cases: FileCases, origin: str) -> None:
    """Write only what differs. Items that came from anywhere else are left alone."""
    chunks = items.item_chunks(db, dataset.id, dataset.revision)
    stored = [item async for chunk in chunks for item in chunk if item.origin == origin]
    edited, added, removed = await asyncio.to_thread(_differences, stored, cases.items)
    with _in_file(cases.filename):
        await items.remove_items(db, dataset, removed)
        await items.replace_items(db, dataset, edited)
        await items.add_items(db, dataset, added, origin)


def _read(file: DatasetFile, item_schema: Any, agent_inputs: list[str]) -> tuple[list[ItemContent], list[str]]:
    try:
        packed = BytesIO(base64.b64decode(file.content))
    except ValueError:
        raise Invalid("The content must be gzipped, then in base64.") from None
    how: dict[str, Any] = {"columns": file.columns, "schema": item_schema, "agent_inputs": agent_inputs}
    with formats.unpacked(packed) as content:
        reading = read_items(content, file.filename, guess=True, **how, **file.for_reader())
        wanted = list(reading)
    report = reading.report()
    questions.refuse_open(report)
    ignored = [f"Ignored: {', '.join(report.ignored_keys)}."] if report.ignored_keys and not file.columns else []
    return wanted, [*report.notes, *ignored, *_guessed_input(report.shape, wanted, agent_inputs)]


def _guessed_input(shape: str, items: list[ItemContent], agent_inputs: list[str]) -> list[str]:
    """An agent that takes text would be handed an object, and might answer it without complaint."""
    first = items[0].input if items and shape == "plain" else None
    if not isinstance(first, dict) or len(first) < 2 or first.keys() <= set(agent_inputs):
        return []
    question = next(filter(is_question, first), next(iter(first)))
    advice = f"to send one column's text alone, add `columns: {{{question}: input}}`"
    return [f"The agent is sent an object with {listed(list(first))}; {advice}."]


def _differences(
    stored: list[StoredItem], wanted: list[ItemContent]
) -> tuple[dict[int, ItemContent], list[ItemContent], list[int]]:
    old = {item.id: (item.key, item.input, item.expected, item.meta, item.extras) for item in stored}
    new = [(item, items.encoded_content(item)) for item in wanted]
    edited = {}
    for sign in _SIGNS:
        ids: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for item_id, row in old.items():
            ids[sign(row)].append(item_id)
        ids.pop(None, None)
        unmatched = []
        for item, encoded in new:
            if not ids.get(sign(encoded)):
                unmatched.append((item, encoded))
            elif old.pop(item_id := ids[sign(encoded)].popleft()) != encoded:
                edited[item_id] = item
        new = unmatched
    return edited, [item for item, _ in new], list(old)
