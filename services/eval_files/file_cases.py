"""The items in an eval file's dataset files, and bringing a dataset up to date with them.

Only a batch of items is in memory at a time. What differs is worked out from hashes.
"""

import asyncio
import base64
import pickle
import weakref
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import Any

from models.schemas.base import Json
from models.schemas.datasets import ItemContent
from models.schemas.eval_files import DatasetFile
from models.tables.datasets import Dataset
from services.core.database import Session
from services.core.errors import DomainError, Invalid
from services.core.sizes import PART_BYTES
from services.datasets import items
from services.datasets.importing import formats, questions
from services.datasets.importing.columns import is_question
from services.datasets.importing.imports import Changes, batches_of
from services.datasets.importing.problems import listed
from services.datasets.importing.reader import read_items


class Signs:
    """What shows that two rows are one item. From the surest sign to the weakest: all of it, its id, its input."""

    def __init__(self) -> None:
        # Each has a hash for each row, or 0 for a row that lacks it. Equal hashes count as equal text: between two
        # files of 250,000 rows, the chance of any false match in 64 bits is about one in a hundred million.
        self.columns = (array("q"), array("q"), array("q"))

    def __len__(self) -> int:
        return len(self.columns[0])

    def add(self, rows: Iterable[tuple[str | None, ...]]) -> None:
        """The rows are as `items.encoded_content` gives them."""
        whole, key, given = self.columns
        for row in rows:
            whole.append(hash(row))
            key.append(hash(row[0] or ""))
            given.append(hash(row[1] or ""))


class FileCases:
    """The items in one dataset file, and what its reader wants the user to know."""

    def __init__(self, filename: str, item_schema: Any) -> None:
        self.filename, self.item_schema = filename, item_schema
        self.notes: list[str] = []
        self.signs = Signs()
        # Reading a workbook again would take far longer than reading this.
        self._spool = SpooledTemporaryFile(PART_BYTES)  # noqa: SIM115
        self._batches = 0
        weakref.finalize(self, self._spool.close)

    def add(self, batch: list[ItemContent]) -> None:
        self.signs.add(map(items.encoded_content, batch))
        pickle.dump(batch, self._spool)
        self._batches += 1

    def batches(self) -> Iterator[list[ItemContent]]:
        self._spool.seek(0)
        return (pickle.load(self._spool) for _ in range(self._batches))


@contextmanager
def _in_file(filename: str) -> Iterator[None]:
    try:
        yield
    except DomainError as error:
        raise type(error)(f"{filename}: {error}", "dataset") from None


async def read_cases(file: DatasetFile, item_schema: Any, agent_inputs: list[str]) -> FileCases:
    """Nobody is there to ask, so a guess that a person should check is refused."""
    with _in_file(file.filename):
        return await asyncio.to_thread(_read, file, item_schema, agent_inputs)


def _read(file: DatasetFile, item_schema: Any, agent_inputs: list[str]) -> FileCases:
    try:
        packed = BytesIO(base64.b64decode(file.content))
    except ValueError:
        raise Invalid("The content must be gzipped, then in base64.") from None
    how: dict[str, Any] = {"columns": file.columns, "schema": item_schema, "agent_inputs": agent_inputs}
    cases, first = FileCases(file.filename, item_schema), None
    with formats.unpacked(packed) as content:
        reading = read_items(content, file.filename, guess=True, **how, **file.for_reader())
        for batch in batches_of(reading):
            first = first or batch[0]
            cases.add(batch)
    report = reading.report()
    questions.refuse_open(report)
    ignored = [f"Ignored: {', '.join(report.ignored_keys)}."] if report.ignored_keys and not file.columns else []
    cases.notes = [*report.notes, *ignored, *_guessed_input(report.shape, first.input if first else None, agent_inputs)]
    return cases


def _guessed_input(shape: str, first: Json, agent_inputs: list[str]) -> list[str]:
    """An agent that takes text would be handed an object, and might answer it without complaint."""
    if shape != "plain" or not isinstance(first, dict) or len(first) < 2 or first.keys() <= set(agent_inputs):
        return []
    question = next(filter(is_question, first), next(iter(first)))
    advice = f"to send one column's text alone, add `columns: {{{question}: input}}`"
    return [f"The agent is sent an object with {listed(list(first))}; {advice}."]


@dataclass
class Differences:
    """Each number is a row's place, from 0, among the new rows or among the old."""

    # The old row that each new one replaces.
    edited: dict[int, int]
    added: set[int]
    removed: list[int]


def differences(old: Signs, new: Signs) -> Differences:
    """Rows that share a sign are paired in their order."""
    left: Sequence[int] = range(len(old))
    unmatched: Sequence[int] = range(len(new))
    edited: dict[int, int] = {}
    for olds, news in zip(old.columns, new.columns, strict=True):
        with_sign: defaultdict[int, list[int]] = defaultdict(list)
        for at in reversed(left):
            with_sign[olds[at]].append(at)
        pairs = {at: with_sign[news[at]].pop() for at in unmatched if news[at] and with_sign.get(news[at])}
        edited |= {at: was for at, was in pairs.items() if new.columns[0][at] != old.columns[0][was]}
        left = sorted(at for places in with_sign.values() for at in places)
        unmatched = [at for at in unmatched if at not in pairs]
    return Differences(edited, set(unmatched), list(left))


async def apply_cases(db: Session, dataset: Dataset, cases: FileCases, origin: str) -> None:
    """Write only what differs. Items that came from anywhere else are left alone."""
    ids, stored = array("q"), Signs()
    async for chunk in items.item_chunks(db, dataset.id, dataset.revision):
        own = [item for item in chunk if item.origin == origin]
        ids.extend(item.id for item in own)
        stored.add(item.encoded for item in own)
    found = await asyncio.to_thread(differences, stored, cases.signs)
    batches = _changes(cases, found, ids)
    with _in_file(cases.filename):
        await items.remove_items(db, dataset, [ids[at] for at in found.removed])
        while (found.edited or found.added) and (changes := await asyncio.to_thread(next, batches, None)):
            await changes.store(db, dataset, origin)


def _changes(cases: FileCases, found: Differences, ids: Sequence[int]) -> Iterator[Changes]:
    start = 0
    for batch in cases.batches():
        rows, start = list(enumerate(batch, start)), start + len(batch)
        added = [item for at, item in rows if at in found.added]
        yield Changes(added, {ids[found.edited[at]]: item for at, item in rows if at in found.edited})
