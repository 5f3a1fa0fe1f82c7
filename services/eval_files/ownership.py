"""What an eval file owns: the stored row that each of its names stands for, and the items that came from it."""

import asyncio
import base64
import gzip
import re
import tempfile
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from io import BytesIO
from typing import Any, TypeVar

from sqlmodel import col, select

from models.schemas.datasets import ItemContent, NewDataset
from models.schemas.eval_files import DatasetFile
from models.tables.agents import Agent
from models.tables.datasets import Dataset
from models.tables.evals import Eval, Evaluator
from scoring.values import digest
from services.conversation_tests import store
from services.core.caller import Caller, save
from services.core.database import Session, lock, sql
from services.core.errors import Conflict, DomainError, Invalid
from services.datasets import datasets, items
from services.datasets.importing import problems
from services.datasets.importing.columns import is_question
from services.datasets.importing.problems import listed
from services.datasets.importing.reader import read_items
from services.datasets.items import StoredItem

Row = TypeVar("Row", Dataset, Eval, Evaluator)
_SUFFIX = re.compile(r"@[0-9a-f]{6}$")
Encoded = tuple[str | None, ...]
# From the surest sign that two rows are one item to the weakest: all of it, its id, its input.
_SIGNS: list[Callable[[Encoded], Hashable]] = [lambda row: row, lambda row: row[0], lambda row: row[1]]


async def lock_eval_files(db: Session, environment_id: int) -> None:
    """Applying a file takes this too, so nothing that it is about to use is pruned under it."""
    await lock(db, f"apply {environment_id}")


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


async def listed_dataset(caller: Caller, name: str, origin: str) -> Dataset:
    name, dataset = await claim(caller, Dataset, name, origin)
    return dataset or await datasets.create_dataset(caller, NewDataset(name=name), origin)


async def unlisted_dataset(caller: Caller, name: str, origin: str) -> Dataset:
    """All branches of a file share it: each pins a revision, and only what differs is written."""
    # No name that a user gives can hold a slash.
    columns: dict[str, Any] = {"environment_id": caller.environment_id, "name": f"branches/{origin}/{name}"}
    dataset = (await caller.db.exec(select(Dataset).filter_by(**columns))).first()
    dataset = dataset or await save(caller.db, Dataset(**columns, listed=False))
    _, shared = await claim(caller, Dataset, name, origin)
    dataset.item_schema = shared.item_schema if shared else None
    return dataset


async def apply_cases(caller: Caller, dataset: Dataset, file: DatasetFile, origin: str) -> list[str]:
    """Returns the reader's notes. Items that came from anywhere else are left alone."""
    try:
        wanted, notes = await asyncio.to_thread(_read, file, dataset)
        chunks = items.item_chunks(caller.db, dataset.id, dataset.revision)
        stored = [item async for chunk in chunks for item in chunk if item.origin == origin]
        edited, added, removed = await asyncio.to_thread(_differences, stored, wanted)
        await items.remove_items(caller.db, dataset, removed)
        await items.replace_items(caller.db, dataset, edited)
        await items.add_items(caller.db, dataset, added, origin)
    except DomainError as refusal:
        raise type(refusal)(f"{file.filename}: {refusal}", "dataset") from None
    return notes


def _read(file: DatasetFile, dataset: Dataset) -> tuple[list[ItemContent], list[str]]:
    with tempfile.TemporaryFile() as unpacked:
        try:
            with gzip.open(BytesIO(base64.b64decode(file.content))) as packed:
                while chunk := packed.read(2**20):
                    problems.check_file_size(unpacked.tell() + len(chunk))
                    unpacked.write(chunk)
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error):
            raise Invalid("The content must be gzipped, then in base64.") from None
        reading = read_items(
            unpacked, file.filename, columns=file.columns, sheet=file.sheet, schema=dataset.item_schema
        )
        wanted = list(reading)
    report = reading.report()
    ignored = [f"Ignored: {', '.join(report.ignored_keys)}."] if report.ignored_keys and not file.columns else []
    return wanted, [*report.notes, *ignored, *_guessed_input(report.shape, wanted)]


def _guessed_input(shape: str, items: list[ItemContent]) -> list[str]:
    """An agent that takes text would be handed an object, and might answer it without complaint."""
    first = items[0].input if items and shape == "plain" else None
    if not isinstance(first, dict) or len(first) < 2:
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
