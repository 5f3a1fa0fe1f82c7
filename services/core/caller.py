"""Who is asking, and the lookups that keep them inside their environment."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlmodel import select
from sqlmodel.sql.expression import SelectOfScalar

from models.schemas.base import Page, Paging
from models.tables.base import Named, Owned
from services.core.database import Session, lock
from services.core.errors import Conflict, Invalid, NotFound

OwnedRow = TypeVar("OwnedRow", bound=Owned)
NamedRow = TypeVar("NamedRow", bound=Named)
Row = TypeVar("Row")
View = TypeVar("View")


@dataclass(frozen=True)
class Caller:
    db: Session
    environment_id: int
    role: str
    # Only to show, since anyone may share it. Who it is goes by the token or the account; background work has neither.
    name: str
    token_id: int | None = None
    account_id: int | None = None
    # Unsaved rows that `lookup` and `find` give in place of the stored ones, while an eval file is being planned.
    planned: Mapping[tuple[type[Named], str], Named] = dataclasses.field(default_factory=dict)

    @property
    def reads_held_out(self) -> bool:
        """Whether held-out tests, and what they may be made from, are open to it. A role not listed here reads none."""
        return self.role in ("viewer", "member", "admin")

    def as_starter(self) -> dict[str, Any]:
        """The columns of an experiment that say who started it."""
        return {"started_by": self.name, "token_id": self.token_id, "account_id": self.account_id}

    def own(self, table: type[OwnedRow]) -> SelectOfScalar[OwnedRow]:
        """The start of every query on an owned table."""
        return select(table).where(table.environment_id == self.environment_id, table.is_listed())

    async def lookup(self, table: type[NamedRow], name: str, *, locked: bool = False) -> NamedRow | None:
        if isinstance(row := self.planned.get((table, name)), table):
            return row
        query = self.own(table).where(table.name == name)
        if locked:
            query = query.with_for_update(key_share=True).execution_options(populate_existing=True)
        return (await self.db.exec(query)).first()

    async def find(self, table: type[NamedRow], name: str, *, locked: bool = False, field: str = "") -> NamedRow:
        """A missing row is a 404, or a 422 when its name came in the body's `field`."""
        row = await self.lookup(table, name, locked=locked)
        if row is None:
            message = f"There is no {table.__name__.lower()} named {name!r}."
            raise Invalid(message, field) if field else NotFound(message)
        return row

    async def get(self, table: type[OwnedRow], row_id: int) -> OwnedRow:
        row = (await self.db.exec(self.own(table).where(table.id == row_id))).first()
        if row is None:
            raise NotFound(f"There is no {table.__name__.lower()} with id {row_id}.")
        return row

    async def create(self, table: type[NamedRow], name: str, **values: Any) -> NamedRow:
        await lock(self.db, f"name {self.environment_id} {table.__name__} {name}")
        if await self.lookup(table, name):
            raise Conflict(f"The {table.__name__.lower()} {name!r} already exists.", "name")
        return await save(self.db, table(environment_id=self.environment_id, name=name, **values))


async def save(db: Session, row: Row) -> Row:
    """Write a row now, so that it has its id."""
    db.add(row)
    await db.flush()
    return row


async def read_page(
    db: Session, query: SelectOfScalar[Row], order: Any, paging: Paging, *, newest_first: bool = False
) -> tuple[Sequence[Row], str | None]:
    """One page in the order of a unique integer column, and the cursor of the next."""
    if paging.cursor is not None:
        query = query.where(order < paging.cursor if newest_first else order > paging.cursor)
    rows = (await db.exec(query.order_by(order.desc() if newest_first else order).limit(paging.limit + 1))).all()
    shown = rows[: paging.limit]
    return shown, str(getattr(shown[-1], order.key)) if len(rows) > paging.limit else None


async def page_of(
    caller: Caller, table: type[OwnedRow], paging: Paging, view: Callable[[OwnedRow], View]
) -> Page[View]:
    """One page of everything in `table` that the caller's environment owns, oldest first."""
    rows, cursor = await read_page(caller.db, caller.own(table), table.id, paging)
    return Page(items=[view(row) for row in rows], next=cursor)
