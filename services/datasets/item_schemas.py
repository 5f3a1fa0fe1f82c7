"""A dataset's item schema: which items do not fit it, and proposing one from the items.

A new or edited item must fit. Those that were there before the schema may not, until someone fixes them.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

from genson import SchemaBuilder

from models.schemas.datasets import Misfit, SchemaFit
from models.tables.datasets import Dataset
from scoring.errors import Malformed
from scoring.json_schema import Schema
from services.core.database import Session
from services.core.errors import Invalid, checking
from services.datasets import items
from services.datasets.items import StoredItem

MAX_LISTED = 1000
# How many items are read to learn which fields a dataset has.
SAMPLED = 50


class Misfits:
    """Counts the items that do not fit, and keeps one page of them: those after the item `after`."""

    def __init__(self, after: int = 0) -> None:
        self._after = after
        self.misfits = 0
        self.needs_fix: list[Misfit] = []

    def note(self, item_id: int, problems: list[str]) -> None:
        self.misfits += 1
        if item_id > self._after and len(self.needs_fix) <= MAX_LISTED:
            self.needs_fix.append(Misfit(item_id=item_id, problems=problems))

    def page(self, dataset: Dataset) -> SchemaFit:
        listed = self.needs_fix[:MAX_LISTED]
        cursor = str(listed[-1].item_id) if len(self.needs_fix) > MAX_LISTED else None
        return SchemaFit(items=dataset.items, misfits=self.misfits, needs_fix=listed, next=cursor)


def set_schema(dataset: Dataset, item_schema: Any) -> None:
    if item_schema is not None:
        with checking("item_schema"):
            Schema(item_schema)
    dataset.item_schema = item_schema


async def check_fit(db: Session, dataset: Dataset, after: int = 0) -> SchemaFit:
    found = Misfits(after)
    if dataset.item_schema is not None:
        schema = Schema(dataset.item_schema)
        async for chunk in items.item_chunks(db, dataset.id, dataset.revision):
            await asyncio.to_thread(_check, schema, chunk, found)
    return found.page(dataset)


def _check(schema: Schema, chunk: Sequence[StoredItem], found: Misfits) -> None:
    for item in chunk:
        if problems := items.schema_problems(schema, item.content()):
            found.note(item.id, problems)


async def propose(db: Session, dataset: Dataset) -> dict[str, Any]:
    """It gives each field's type, and requires the fields that every item has."""
    if not dataset.items:
        raise Invalid("There are no items to propose a schema from. Add or import some first.")
    builder = SchemaBuilder(schema_uri=None)
    async for chunk in items.item_chunks(db, dataset.id, dataset.revision):
        await asyncio.to_thread(_learn, builder, chunk)
    proposed: dict[str, Any] = builder.to_schema()
    try:
        Schema(proposed)
    except Malformed:
        raise Invalid("The items have too many different fields for one schema. Write one by hand.") from None
    return proposed


async def fields_of(db: Session, dataset: Dataset) -> dict[str, Any]:
    """For a form: the schemas of `input` and `expected`, as the item schema says or else as the first items are."""
    builder = SchemaBuilder(schema_uri=None)
    sample, _ = await items.read_items(db, dataset.id, dataset.revision, limit=SAMPLED)
    await asyncio.to_thread(_learn, builder, sample)
    stated = dataset.item_schema.get("properties", {}) if isinstance(dataset.item_schema, dict) else {}
    return dict(builder.to_schema().get("properties", {}) | stated)


def _learn(builder: SchemaBuilder, chunk: Sequence[StoredItem]) -> None:
    for item in chunk:
        builder.add_object(items.schema_subject(item.content()))
