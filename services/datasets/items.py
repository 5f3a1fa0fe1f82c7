"""A dataset's items. A change ends the old row and adds a new one, so every earlier revision stays as it was."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from models import jsontext
from models.schemas.datasets import ItemChange, ItemContent, ItemView
from models.tables.datasets import Dataset
from scoring.errors import Undecidable
from scoring.json_schema import Schema
from scoring.search import Query
from services.core.database import Session, copy_rows, int_array, sql
from services.core.errors import Invalid, NotFound
from services.core.sizes import PART_BYTES, bytes_in, parts, read_part

MAX_ITEM_BYTES = 10 * 2**20
CHUNK = 2000
SEARCHED_AT_ONCE = 10_000
_COLUMNS = "id, added_in, key, origin, input, expected, meta, extras"
_BYTES = bytes_in("input", "expected", "meta", "extras")
AT_REVISION = "dataset_id = :dataset AND added_in <= :revision AND (removed_in IS NULL OR removed_in > :revision)"


class StoredItem(NamedTuple):
    """An item's row, with its content still as JSON text (None for null)."""

    id: int
    added_in: int
    key: str | None
    origin: str | None
    input: str | None
    expected: str | None
    meta: str | None
    extras: str | None

    @property
    def size(self) -> int:
        return sum(len(text or "") for text in (self.input, self.expected, self.meta, self.extras))

    @property
    def encoded(self) -> tuple[str | None, ...]:
        """As `encoded_content` gives it."""
        return self.key, self.input, self.expected, self.meta, self.extras

    def content(self) -> ItemContent:
        read = jsontext.stored
        extras = read(self.extras) or {}
        return ItemContent(read(self.input), read(self.expected), read(self.meta), read(self.key), extras)

    def matches(self, query: Query, *more: Any) -> bool:
        """`more` is searched with it, such as a run's output."""
        item = self.content()
        return query.matches([item.key, item.input, item.expected, *more], item.metadata)

    def view(self) -> ItemView:
        item = self.content()
        return ItemView(
            id=self.id, key=item.key, input=item.input, expected=item.expected, metadata=item.metadata, **item.extras
        )


async def read_items(
    db: Session, dataset_id: int, revision: int, after: int = 0, limit: int = CHUNK, most_bytes: int | None = PART_BYTES
) -> tuple[list[StoredItem], bool]:
    """The next items of a revision by id, up to `limit` or to `most_bytes`, and whether any follow them."""
    last = await _last_id(db, dataset_id)
    query = f"SELECT {_COLUMNS} FROM items WHERE {AT_REVISION} AND id > :after AND id <= :until ORDER BY id"
    found: list[StoredItem] = []
    # Reading by ranges of ids keeps each query small even before Postgres has statistics on a fresh import.
    span, room = limit + 1, most_bytes or 2**62
    while after < last:
        place = {"dataset": dataset_id, "revision": revision, "after": after, "until": after + span}
        if len(found) == limit or room <= 0:
            if (await sql(db, f"SELECT EXISTS ({query})", **place)).scalar_one():
                return found, True
        else:
            rows, more = await read_part(db, query, "id", _BYTES, limit - len(found), room, **place)
            found += (StoredItem._make(row[:-2]) for row in rows)
            if more:
                return found, True
            room -= (int(rows[-1].bytes_so_far or 0) + found[-1].size) if rows else 0
        after, span = after + span, span * 2
    return found, False


async def _last_id(db: Session, dataset_id: int) -> int:
    return int((await sql(db, "SELECT last_item_id FROM datasets WHERE id = :id", id=dataset_id)).scalar_one())


def may_hold(*columns: str) -> str:
    """An SQL condition that spares reading most rows that a query will not match. Give it `Query.clue` as `clue`."""
    joined = f"""concat_ws(' ', {", ".join(columns)}) COLLATE "C\""""
    return rf"(strpos(lower({joined}), :clue) > 0 OR strpos({joined}, E'\\u') > 0)"


async def search_items(
    db: Session, dataset_id: int, revision: int, wanted: Query, after: int, limit: int, most_bytes: int | None
) -> tuple[list[StoredItem], bool]:
    """`read_items`, for those that match. When it stops at `most_bytes`, it only supposes that more follow."""
    found: list[StoredItem] = []
    async for candidates in _candidates(db, dataset_id, revision, wanted, after, most_bytes):
        found += await asyncio.to_thread(list, (item for item in candidates if item.matches(wanted)))
        if len(found) > limit or (most_bytes and sum(item.size for item in found) >= most_bytes):
            return found[:limit], True
    return found, False


async def _candidates(
    db: Session, dataset_id: int, revision: int, wanted: Query, after: int, most_bytes: int | None
) -> AsyncIterator[list[StoredItem]]:
    within = f"FROM items WHERE {AT_REVISION} AND id > :after AND id <= :until"
    measured = f"SELECT id, {_BYTES} {within} ORDER BY id"
    query = f"SELECT {_COLUMNS} {within} AND {may_hold('key', 'input', 'expected', 'meta')} ORDER BY id"
    place = {"dataset": dataset_id, "revision": revision}
    for first in range(after, await _last_id(db, dataset_id), SEARCHED_AT_ONCE):
        for ids in parts(await sql(db, measured, **place, after=first, until=first + SEARCHED_AT_ONCE), most_bytes):
            rows = await sql(db, query, **place, after=ids[0] - 1, until=ids[-1], clue=wanted.clue)
            yield list(map(StoredItem._make, rows))


async def item_chunks(db: Session, dataset_id: int, revision: int) -> AsyncIterator[list[StoredItem]]:
    after, more = 0, True
    while more:
        chunk, more = await read_items(db, dataset_id, revision, after)
        if chunk:
            after = chunk[-1].id
            yield chunk


async def count_items(db: Session, dataset_id: int, revision: int) -> int:
    query = f"SELECT count(*) FROM items WHERE {AT_REVISION}"
    return int((await sql(db, query, dataset=dataset_id, revision=revision)).scalar_one())


async def items_by_id(db: Session, dataset: Dataset, ids: Collection[int]) -> dict[int, StoredItem]:
    """Those of `ids` that are in the draft."""
    query = f"SELECT {_COLUMNS} FROM items WHERE dataset_id = :dataset AND id = ANY(:ids) AND removed_in IS NULL"
    return {row.id: StoredItem._make(row) for row in await sql(db, query, dataset=dataset.id, ids=list(ids))}


async def items_at(db: Session, dataset_id: int, revision: int, ids: Collection[int]) -> list[StoredItem]:
    query = f"SELECT {_COLUMNS} FROM items WHERE {AT_REVISION} AND id = ANY(CAST(:ids AS bigint[])) ORDER BY id"
    return list(map(StoredItem._make, await sql(db, query, dataset=dataset_id, revision=revision, ids=list(ids))))


async def find_item(db: Session, dataset: Dataset, item_id: int) -> StoredItem:
    found = await items_by_id(db, dataset, [item_id])
    if not found:
        raise NotFound(f"The draft of {dataset.name!r} has no item {item_id}.")
    return found[item_id]


def problems_with(schema: Schema, value: Any) -> list[str]:
    """What keeps a value from fitting; a value that cannot be checked does not fit."""
    try:
        return schema.problems(value)
    except Undecidable as problem:
        return [str(problem)]


def schema_subject(item: ItemContent) -> dict[str, Any]:
    """What an item schema describes."""
    return {"input": item.input} | ({} if item.expected is None else {"expected": item.expected})


def schema_problems(schema: Schema, item: ItemContent) -> list[str]:
    return problems_with(schema, schema_subject(item))


async def add_items(db: Session, dataset: Dataset, contents: Sequence[ItemContent], origin: str | None = None) -> range:
    """Add to the draft and return the new ids. Like the other edits, it needs the dataset's row locked."""
    ids = range(dataset.last_item_id + 1, dataset.last_item_id + 1 + len(contents))
    await add_with_ids(db, dataset, dict(zip(ids, contents, strict=True)), origin)
    return ids


async def add_with_ids(db: Session, dataset: Dataset, contents: Mapping[int, ItemContent], origin: str | None) -> None:
    """`add_items`, under ids that the dataset has never had."""
    if contents:
        dataset.revision += 1
        await _insert(db, dataset, [(item_id, origin, item) for item_id, item in contents.items()])
        dataset.last_item_id, dataset.items = max(dataset.last_item_id, *contents), dataset.items + len(contents)
        await db.flush()


async def replace_items(db: Session, dataset: Dataset, contents: Mapping[int, ItemContent]) -> int:
    """Give items of the draft new content, under the same ids. Returns how many really changed."""
    current = await items_by_id(db, dataset, contents)
    changed = [(old.id, old.origin, contents[old.id]) for old in current.values() if differs(old, contents[old.id])]
    if changed:
        await _end(db, dataset, [item_id for item_id, _, _ in changed])
        await _insert(db, dataset, changed)
        await db.flush()
    return len(changed)


async def remove_items(db: Session, dataset: Dataset, ids: Collection[int]) -> None:
    if ids:
        dataset.items -= await _end(db, dataset, ids)
        await db.flush()


async def remove_listed(db: Session, dataset: Dataset, ids: Collection[int]) -> None:
    """`remove_items`, for ids that a user gave."""
    query = "SELECT id FROM items WHERE dataset_id = :dataset AND id = ANY(CAST(:ids AS int[])) AND removed_in IS NULL"
    present = set((await sql(db, query, dataset=dataset.id, ids=int_array(ids))).scalars())
    if missing := [item_id for item_id in ids if item_id not in present]:
        raise Invalid(f"The draft has no item {missing[0]}, so nothing was removed. Look at the items again.", "ids")
    await remove_items(db, dataset, present)


async def remove_all(db: Session, dataset: Dataset) -> None:
    dataset.revision, dataset.items = dataset.revision + 1, 0
    query = "UPDATE items SET removed_in = :revision WHERE dataset_id = :dataset AND removed_in IS NULL"
    await sql(db, query, revision=dataset.revision, dataset=dataset.id)


async def change_item(db: Session, dataset: Dataset, item_id: int, change: ItemChange) -> ItemView:
    old = (await find_item(db, dataset, item_id)).content()
    given = change.model_fields_set
    kept = {name: value for name, value in old.extras.items() if name not in given}
    values = {name: getattr(change, name) for name in given & {"input", "expected", "metadata"}}
    await replace_items(db, dataset, {item_id: replace(old, **values, extras=kept | change.extras())})
    return (await find_item(db, dataset, item_id)).view()


def differs(old: StoredItem, new: ItemContent) -> bool:
    return old.encoded != encoded_content(new)


def encoded_content(item: ItemContent) -> tuple[str | None, ...]:
    return tuple(map(jsontext.to_store, (item.key, item.input, item.expected, item.metadata, item.extras or None)))


async def _end(db: Session, dataset: Dataset, ids: Collection[int]) -> int:
    dataset.revision += 1
    query = (
        "UPDATE items SET removed_in = :revision WHERE dataset_id = :dataset AND id = ANY(:ids) AND removed_in IS NULL"
    )
    return (await sql(db, query, revision=dataset.revision, dataset=dataset.id, ids=list(ids))).rowcount


async def _insert(db: Session, dataset: Dataset, items: Sequence[tuple[int, str | None, ItemContent]]) -> None:
    def rows() -> list[tuple[Any, ...]]:
        schema = None if dataset.item_schema is None else Schema(dataset.item_schema)
        place = (dataset.id, dataset.revision)
        return [(*place, item_id, origin, *checked(item, schema)) for item_id, origin, item in items]

    table = "items (dataset_id, added_in, id, origin, key, input, expected, meta, extras)"
    await copy_rows(db, table, await asyncio.to_thread(rows))


def checked(item: ItemContent, schema: Schema | None) -> tuple[str | None, ...]:
    if schema is not None and (problems := schema_problems(schema, item)):
        raise Invalid(f"The item does not fit the dataset's item schema: {'; '.join(problems)}", line=item.line)
    encoded = encoded_content(item)
    if jsontext.is_larger(MAX_ITEM_BYTES, *encoded):
        raise Invalid(f"An item may hold at most {MAX_ITEM_BYTES // 2**20} MB of JSON.", line=item.line)
    return encoded
