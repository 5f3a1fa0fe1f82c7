"""Which stored row a name in an eval file stands for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from models.tables.datasets import Dataset
from models.tables.evals import Eval, Evaluator
from scoring.values import digest
from services.caller import Caller
from services.errors import Conflict, Refusal

Row = TypeVar("Row", Dataset, Eval, Evaluator)


async def claim(caller: Caller, table: type[Row], name: str, origin: str) -> tuple[str, Row | None]:
    """The file's own row, locked, if it has one. The name is the plain one unless something else holds that."""
    name = name[:128]
    for candidate in (name, f"{name[:120]}@{digest(origin)[:6]}"):
        row = await caller.lookup(table, candidate, locked=True)
        if row is None or row.origin == origin:
            return candidate, row
    raise Conflict(f"Both {name!r} and {candidate!r} are taken; choose another name.", "name")


@contextmanager
def within(place: str) -> Iterator[None]:
    """Make a refusal's field a path from the top of the file."""
    try:
        yield
    except Refusal as refusal:
        refusal.field = ".".join(filter(None, (place, refusal.field)))
        raise
