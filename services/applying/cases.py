"""Making a dataset's items match a file, while unchanged items keep their ids."""

import asyncio
import base64
import gzip
import tempfile
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from io import BytesIO
from typing import Any

from sqlmodel import select

from models.shapes.applying import DatasetFile
from models.shapes.datasets import ItemContent, NewDataset
from models.tables.datasets import Dataset
from services import datasets, items
from services.applying.naming import claim
from services.caller import Caller, save
from services.errors import Invalid, Refusal
from services.importing import limits
from services.importing.names import is_question
from services.importing.problems import listed
from services.importing.reading import read_items
from services.items import StoredItem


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
    except Refusal as refusal:
        raise type(refusal)(f"{file.filename}: {refusal}", "dataset") from None
    return notes


def _read(file: DatasetFile, dataset: Dataset) -> tuple[list[ItemContent], list[str]]:
    with tempfile.TemporaryFile() as unpacked:
        try:
            with gzip.open(BytesIO(base64.b64decode(file.content))) as packed:
                while chunk := packed.read(2**20):
                    limits.check_file_size(unpacked.tell() + len(chunk))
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


Encoded = tuple[str | None, ...]
# From the surest sign that two rows are one item to the weakest: all of it, its id, its input.
_SIGNS: list[Callable[[Encoded], Hashable]] = [lambda row: row, lambda row: row[0], lambda row: row[1]]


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
