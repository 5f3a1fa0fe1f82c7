"""Who is asking, and the lookups that keep them inside their environment."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from models.schemas.base import Page, Paging
from models.tables.base import CatalogEntry, Named, Owned
from services.core import sizes
from services.core.database import Session, lock
from services.core.errors import Conflict, Invalid, NotFound, page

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
    # For requests that only read or erase: `find` also gives a deleted entry, by the name that past results show.
    finds_deleted: bool = False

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
        """The row that has this name or, failing that, had it."""
        if isinstance(planned := self.planned.get((table, name)), table):
            return planned
        query = self.own(table)
        if locked:
            query = query.with_for_update(key_share=True).execution_options(populate_existing=True)
        row = (await self.db.exec(query.where(table.name == name))).first()
        if row is None and issubclass(table, CatalogEntry):
            renamed = query.where(table.answers_to([name])).order_by(col(table.id).desc()).limit(1)
            row = (await self.db.exec(renamed)).first()
        return planned if row and isinstance(planned := self.planned.get((table, row.name)), table) else row

    async def find(self, table: type[NamedRow], name: str, *, locked: bool = False, field: str = "") -> NamedRow:
        """A missing row is a 404, or a 422 when its name came in the body's `field`."""
        if row := await self.lookup(table, name, locked=locked):
            return row
        gone = await self.find_deleted(table, name)
        if gone and gone.name == name and self.finds_deleted:
            return gone
        noun = table.__name__.lower()
        message = f"There is no {noun} named {name!r}" + (": it was deleted." if gone else ".")
        more: dict[str, Any] = {"see": page(f"See the {noun}s", f"{noun}s")} if issubclass(table, CatalogEntry) else {}
        raise Invalid(message, field, **more) if field else NotFound(message, **more)

    async def find_deleted(self, table: type[NamedRow], name: str) -> NamedRow | None:
        """The newest deleted row that had this name."""
        if not issubclass(table, CatalogEntry):
            return None
        query = select(table).filter_by(environment_id=self.environment_id, deleted=True)
        return (await self.db.exec(query.where(table.answers_to([name])).order_by(col(table.id).desc()))).first()

    async def get(self, table: type[OwnedRow], row_id: int) -> OwnedRow:
        row = (await self.db.exec(self.own(table).where(table.id == row_id))).first()
        if row is None:
            raise NotFound(f"There is no {table.__name__.lower()} with id {row_id}.")
        return row

    async def holder(self, table: type[NamedRow], name: str) -> NamedRow | None:
        """The row that keeps any other from having this name."""
        row = await self.lookup(table, name)
        is_free = isinstance(row, CatalogEntry) and row.name != name and not row.keeps_names
        return None if is_free else row

    async def reserve(self, table: type[NamedRow], name: str, own: NamedRow | None = None) -> None:
        """Keep a name for a new row, or for `own`, until the transaction ends."""
        await lock(self.db, f"name {self.environment_id} {table.__name__} {name}")
        row, noun = await self.holder(table, name), table.__name__.lower()
        if row is None or row is own:
            return
        if row.name != name:
            raise Conflict(
                f"The {noun} {row.name!r} still answers to its former name {name!r}. Choose another.", "name"
            )
        if isinstance(row, CatalogEntry) and row.archived:
            message = f"The {noun} {name!r} already exists, and is archived. Restore it, or choose another name."
            raise Conflict(message, "name", see=page("Open the archive", "archive"))
        raise Conflict(f"The {noun} {name!r} already exists. Choose another name.", "name")

    async def create(self, table: type[NamedRow], name: str, **values: Any) -> NamedRow:
        await self.reserve(table, name)
        return await save(self.db, table(environment_id=self.environment_id, name=name, **values))


def require_present(entry: CatalogEntry) -> None:
    """For an entry that was reached by its id, from a past result."""
    if entry.deleted:
        noun = type(entry).__name__.lower()
        raise Conflict(f"The {noun} {entry.former_names[-1]!r} was deleted. Its results can be read, and no more.")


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
    query, limit = query.order_by(order.desc() if newest_first else order), paging.limit
    if paging.most_bytes and (size := sizes.bytes_of_json(order.table)) is not None:
        found = (await (await db.connection()).execute(query.with_only_columns(order, size).limit(limit))).all()
        if len(part := sizes.first_part(found, paging.most_bytes)) < len(found):
            limit = len(part)
    rows = (await db.exec(query.limit(limit + 1))).all()
    shown = rows[:limit]
    return shown, str(getattr(shown[-1], order.key)) if len(rows) > limit else None


async def page_of(
    caller: Caller, table: type[OwnedRow], paging: Paging, view: Callable[[OwnedRow], View], *, archived: bool = False
) -> Page[View]:
    """One page of everything in `table` that the caller's environment owns, oldest first.

    Of catalog entries, it has either those that are archived or those that are not.
    """
    query = caller.own(table).filter_by(**({"archived": archived} if issubclass(table, CatalogEntry) else {}))
    rows, cursor = await read_page(caller.db, query, table.id, paging)
    return Page(items=[view(row) for row in rows], next=cursor)
